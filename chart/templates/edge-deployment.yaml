{{- $edge := .Values.edge -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gateway.metadata" (list . "edge" "-edge") | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ $edge.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "gateway.selector" (list . "edge") | nindent 6 }}
  template:
    {{- include "gateway.podTemplate" (list . "edge") | nindent 4 }}
      terminationGracePeriodSeconds: {{ add $edge.preStopSeconds $edge.drainSeconds 5 }}
      containers:
      - name: edge
        {{- include "gateway.container" . | nindent 8 }}
        args:
        - serve
        - --plan-secret={{ .Release.Namespace }}/{{ include "gateway.name" . }}-plan
        - "--host=::"
        - "--internal-host=::"
        - --body-budget={{ $edge.bodyBudgetMiB }}MiB
        - --drain-timeout={{ $edge.drainSeconds }}s
        - --log-level={{ .Values.logLevel }}
        {{- range $edge.trustedProxies }}
        - {{ print "--trusted-proxy=" . | quote }}
        {{- end }}
        {{- range $edge.denySinkNetworks }}
        - {{ print "--deny-sink-network=" . | quote }}
        {{- end }}
        {{- if $edge.tlsSecret }}
        - --tls-cert=/tls/tls.crt
        - --tls-key=/tls/tls.key
        {{- end }}
        {{- range $edge.extraArgs }}
        - {{ quote . }}
        {{- end }}
        ports:
        - {name: public, containerPort: 8080}
        - {name: internal, containerPort: 8081}
        - {name: admin, containerPort: 9464}
        {{- include "gateway.probes" . | nindent 8 }}
        lifecycle:
          preStop:
            sleep: {seconds: {{ $edge.preStopSeconds }}}
        resources: {{ toJson $edge.resources }}
      {{- with $edge.tlsSecret }}
        volumeMounts:
        # A whole folder, because a subPath is never refreshed.
        - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
      - name: tls
        secret: {secretName: {{ quote . }}}
      {{- end }}
