apiVersion: v2
name: kaiwo
description: Ask for GPUs by what the work needs, on clusters that run Kueue
version: 0.1.0
