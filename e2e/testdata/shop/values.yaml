# The site must give greeting.
storageClass: ""
jobImage: ""
exporter: {enabled: false}
