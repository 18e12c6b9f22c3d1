# The overlay brings its own containerd, so mkosi.conf names no runtime.
runtime: true
