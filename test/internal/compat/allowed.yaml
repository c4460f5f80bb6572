# Incompatible changes that are made on purpose. Copy each change as `make verify` prints it, and say why it does no harm:
#
#   - reason: The webhook has always refused more, so no stored object is affected.
#     changes:
#       - "kaiwojobs.kaiwo.silogen.ai v1alpha1 .spec.gpus: maximum narrowed from none to 1024"
#
# An entry that matches no change fails the check, so this file is emptied with each release.
