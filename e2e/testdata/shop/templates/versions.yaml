{{- if eq .Chart.AppVersion "1.0.0" }}
apiVersion: v1
kind: ConfigMap
metadata: {name: only-in-1}
{{- else }}
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: pre-upgrade}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: migrate, image: {{ .Values.jobImage | quote }}, command: [sh, -c, "echo migrated to {{ .Chart.AppVersion }}"]}]
{{- end }}
{{- if eq .Chart.AppVersion "3.0.0" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: only-in-3}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: only-in-3}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Mi}}
  storageClassName: {{ .Values.storageClass }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: refunds.shop.example.com}
spec:
  group: shop.example.com
  scope: Namespaced
  names: {kind: Refund, plural: refunds}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
{{- end }}
---
apiVersion: shop.example.com/v1
kind: Coupon
metadata: {name: welcome}
{{- if ne .Chart.AppVersion "1.0.0" }}
since2: ten percent
{{- end }}
