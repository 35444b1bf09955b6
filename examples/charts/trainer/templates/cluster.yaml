{{- define "trainer.group" -}}
rayStartParams: {num-cpus: "1", object-store-memory: "100000000"}
template:
  spec:
    terminationGracePeriodSeconds: 1
    containers:
      - name: ray
        image: {{ .Values.image | quote }}
        envFrom:
          - configMapRef: {name: {{ .Release.Name }}-settings}
        resources:
          requests: {cpu: 100m, memory: 256Mi}
          limits: {memory: 5Gi}
{{- end }}
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: {{ .Release.Name }}
spec:
  headGroupSpec:
    {{- include "trainer.group" . | nindent 4 }}
  workerGroupSpecs:
    - groupName: workers
      replicas: {{ .Values.workers }}
      maxReplicas: 10
      {{- include "trainer.group" . | nindent 6 }}
