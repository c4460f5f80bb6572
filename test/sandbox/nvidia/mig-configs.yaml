# A part of the GPU Operator's static configs, and two of an admin's own.
version: v1
mig-configs:
  all-disabled: [{devices: all, mig-enabled: false}]
  all-enabled: [{devices: all, mig-enabled: true, mig-devices: {}}]
  all-1g.5gb: [{devices: all, mig-enabled: true, mig-devices: {1g.5gb: 7}}]
  all-1g.10gb:
    - {device-filter: ["0x233010DE", "0x233110DE", "0x232410DE", "0x20B210DE", "0x20B510DE"], devices: all, mig-enabled: true, mig-devices: {1g.10gb: 7}}
    - {device-filter: ["0x20B010DE", "0x20F110DE"], devices: all, mig-enabled: true, mig-devices: {1g.10gb: 4}}
  all-1g.10gb.me: [{devices: all, mig-enabled: true, mig-devices: {1g.10gb+me: 1}}]
  all-1g.18gb: [{devices: all, mig-enabled: true, mig-devices: {1g.18gb: 7}}]
  all-1g.23gb: [{devices: all, mig-enabled: true, mig-devices: {1g.23gb: 7}}]
  all-1g.35gb:
    - {device-filter: ["0x233510DE", "0x233B10DE"], devices: all, mig-enabled: true, mig-devices: {1g.35gb: 4}}
    - {device-filter: ["0x31C210DE"], devices: all, mig-enabled: true, mig-devices: {1g.35gb: 7}}
  all-2g.20gb: [{devices: all, mig-enabled: true, mig-devices: {2g.20gb: 3}}]
  all-3g.40gb: [{devices: all, mig-enabled: true, mig-devices: {3g.40gb: 2}}]
  all-balanced:
    - {device-filter: ["0x233010DE", "0x233110DE", "0x232410DE", "0x20B210DE", "0x20B510DE"], devices: all, mig-enabled: true, mig-devices: {1g.10gb: 2, 2g.20gb: 1, 3g.40gb: 1}}
    - {device-filter: ["0x20B010DE", "0x20F110DE"], devices: all, mig-enabled: true, mig-devices: {1g.5gb: 2, 2g.10gb: 1, 3g.20gb: 1}}
    - {device-filter: ["0x233510DE", "0x233B10DE"], devices: all, mig-enabled: true, mig-devices: {1g.18gb: 2, 2g.35gb: 1, 3g.71gb: 1}}
  first-two-3g.40gb:
    - {devices: [0, 1], mig-enabled: true, mig-devices: {3g.40gb: 2}}
    - {devices: [2, 3, 4, 5, 6, 7], mig-enabled: false}
  two-1g.10gb: [{devices: all, mig-enabled: true, mig-devices: {1g.10gb: 2}}]
