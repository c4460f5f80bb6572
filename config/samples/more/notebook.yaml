# JupyterLab on one GPU. Its files are lost with its pod, unless you mount a claim with volumes and volumeMounts.
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoService
metadata:
  name: notebook
spec:
  image: rocm/pytorch
  entrypoint: |
    pip install --target "$HOME/lab" jupyterlab
    PYTHONPATH="$HOME/lab" exec python -m jupyterlab --ip 0.0.0.0 --port 8888 --no-browser --notebook-dir "$HOME"
  gpuResources:
    count: 1
  ports:
    - containerPort: 8888
