apiVersion: v1
kind: Secret
metadata: {name: settings}
stringData: {greeting: {{ .Values.greeting | quote }}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  updateStrategy: {rollingUpdate: {maxUnavailable: 100%}}
  template:
    metadata:
      labels: {app: web}
      annotations: {settings: {{ .Values.greeting | sha256sum | quote }}}
    spec:
      containers:
        - name: web
          image: example.com/shop:{{ .Chart.AppVersion }}
          imagePullPolicy: Always
          command: [sh, /shop.sh, web]
          env: [{name: GREETING, valueFrom: {secretKeyRef: {name: settings, key: greeting}}}]
        {{- if .Values.exporter.enabled }}
        - {name: exporter, image: "example.com/exporter:1"}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: LoadBalancer
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
