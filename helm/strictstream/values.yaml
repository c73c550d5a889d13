# docs/deploying.md explains these values, and values-production.yaml is a complete example.

# No image is published: build docker/Dockerfile and push it to a registry of yours.
image:
  repository: strictstream
  tag: ""  # By default, the chart's appVersion.
  digest: ""  # sha256:..., in place of the tag.
  pullPolicy: IfNotPresent
  pullSecrets: []  # Names.

fullnameOverride: ""

# strictstream.toml, written as YAML: every key in docs/settings.md. It goes into a ConfigMap, so no secrets.
settings:
  kafka:
    bootstrap_servers: kafka:9092
  redis:
    url: redis://redis:6379/0
  extraction:
    schema: invoice
  # Asked in order, after the pool below if that is enabled.
  # With neither, the worker expects `vllm.model` on a server of yours at http://vllm:8000/v1.
  models: []
  worker:
    drain_seconds: 25  # A stopping pod gets 30 seconds more than this.

# Files to put beside the settings, by name: schemas, examples, a calibration. Changing one restarts the pods.
#   helm ... --set-file 'files.order\.py=order.py' --set settings.extraction.schema=order.py:Order
files: {}
# ConfigMaps of yours whose keys go there too.
existingConfigMaps: []

# Secrets of yours, mounted together at /run/secrets/strictstream. A file named like a setting's variable, such as
# STRICTSTREAM_REDIS__URL, sets it. Any other is there for a setting to point at, such as a model's api_key_file.
#   - name: kafka-user
#     items:  # Optional: take only these keys, and rename them.
#       - {key: password, path: STRICTSTREAM_KAFKA__CLIENT__SASL_PASSWORD}
secrets: []
env: []
envFrom: []

serviceAccount:
  create: true
  name: ""
  annotations: {}  # For a cloud identity that reads referenced documents.

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile:
    type: RuntimeDefault
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]

worker:
  replicas: 2
  maxUnavailable: 1  # The disruption budget.
  # Added to those above, for this part alone.
  secrets: []
  env: []
  # The limit leaves room for the documents held and for one parser at documents.parser_memory_bytes.
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 3Gi}
  probes:
    startup: {periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 90}
    liveness: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
    readiness: {periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 2}
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  extraVolumes: []
  extraVolumeMounts: []

# Until settings.review has `oidc` or `proxy`, the app listens only inside its pod, for `kubectl port-forward`.
review:
  enabled: true
  replicas: 1
  maxUnavailable: 1
  oidcClientSecret: {}  # {name: SECRET, key: KEY}
  sessionSecret: {}  # The same, of 32 characters or more. Needed for more than one replica.
  ingress:  # Its host is that of settings.review.public_url.
    enabled: false
    className: ""
    annotations: {}
    tlsSecret: ""
  secrets: []
  env: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 3Gi}
  probes:
    # It answers only once it has rebuilt its index from Kafka.
    startup: {periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 360}
    liveness: {periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 3}
    readiness: {periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 2}
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  extraVolumes: []
  extraVolumeMounts: []

networkPolicy:
  enabled: true
  # Who may scrape metrics.
  metricsFrom:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  # Who may reach the review app: your ingress controller or sign-in proxy.
  reviewFrom: []
  # Egress rules for the worker and the review app. With any, all else is denied but DNS and the pool.
  egress: []

# These two need the Prometheus Operator, and usually the label that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  runbookUrl: docs/runbooks.md  # Where you publish that page, for the alerts' links.
  labels: {}

# ConfigMaps for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# Needs KEDA. It scales on the workers' own lag metric, since transaction markers keep Kafka's lag above zero.
autoscaling:
  enabled: false
  prometheusUrl: ""
  minReplicas: 2
  maxReplicas: 6  # Workers beyond the input topic's partitions have nothing to do.
  lagPerWorker: 2000  # Documents in flight count as lag, so keep this well above max_concurrency.
  scaleDownSeconds: 600  # Each change rebalances the group.
  triggerAuthentication: ""  # A TriggerAuthentication of yours, for a Prometheus that asks for a sign-in.
  triggerMetadata: {}  # Such as authModes.

# A pool of vLLM servers, which becomes the first model. Workers find its pods by DNS.
vllm:
  enabled: false
  image: vllm/vllm-openai:v0.36.0
  model: Qwen/Qwen3-4B-Instruct-2507
  backend: guidance  # Or xgrammar. The servers and the workers are both told.
  maxModelLen: 32768
  extraArgs: []
  settings: {}  # More keys for its [[models]] entry, such as max_concurrency.
  replicas: 1
  maxUnavailable: 1
  cacheClaim: ""  # A PersistentVolumeClaim for the weights. Without one, each new pod downloads them.
  env: []  # Such as HF_TOKEN.
  resources:
    requests: {cpu: 4, memory: 16Gi}
    limits: {nvidia.com/gpu: 1}
  probes:
    startup: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 180}
    liveness: {periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6}
    readiness: {periodSeconds: 5, timeoutSeconds: 10, failureThreshold: 3}
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  runtimeClassName: ""
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  affinity: {}
