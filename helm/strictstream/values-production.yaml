# A worked example that uses every part of the chart. Each example.com name, and each Secret, stands for one of yours.

image:
  repository: registry.example.com/strictstream
  tag: 0.1.0
  pullSecrets: [registry]

settings:
  kafka:
    bootstrap_servers: kafka-0.example.com:9093,kafka-1.example.com:9093,kafka-2.example.com:9093
    group: invoices
    input_topic: invoices.documents
    output_topic: invoices.events
    dead_letter_topic: invoices.dead-letters
    partitions: 12
    replication_factor: 3
    client:
      security.protocol: SASL_SSL
      ssl.ca.location: /run/secrets/strictstream/kafka-ca.pem
      sasl.mechanism: SCRAM-SHA-512
      group.protocol: consumer
  extraction:
    schema: invoice
    locale: en_GB
  models:
    # Takes what the pool could not get right.
    - provider: anthropic
      model: claude-sonnet-5-5
      api_key_file: /run/secrets/strictstream/anthropic-key
      prices: {input: 2, output: 10, cached_input: 0.2}
      max_usd_per_day: 200
  worker:
    drain_seconds: 60
  review:
    public_url: https://review.example.com
    oidc:
      issuer: https://login.example.com
      client_id: strictstream
      allow: ["group:accounts-payable"]

secrets:
  - name: kafka-ca
    items:
      - {key: ca.crt, path: kafka-ca.pem}
  - name: redis
    items:
      - {key: url, path: STRICTSTREAM_REDIS__URL}

worker:
  secrets:
    - name: kafka-worker
      items:
        - {key: username, path: STRICTSTREAM_KAFKA__CLIENT__SASL_USERNAME}
        - {key: password, path: STRICTSTREAM_KAFKA__CLIENT__SASL_PASSWORD}
    - name: anthropic
      items:
        - {key: key, path: anthropic-key}

review:
  replicas: 2
  oidcClientSecret: {name: review, key: client-secret}
  sessionSecret: {name: review, key: session-secret}
  secrets:
    - name: kafka-review
      items:
        - {key: username, path: STRICTSTREAM_KAFKA__CLIENT__SASL_USERNAME}
        - {key: password, path: STRICTSTREAM_KAFKA__CLIENT__SASL_PASSWORD}
  ingress:
    enabled: true
    className: traefik
    tlsSecret: review-tls

networkPolicy:
  reviewFrom:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: traefik
  egress:
    # Kafka and Redis.
    - to:
        - ipBlock: {cidr: 10.20.0.0/24}
      ports:
        - {port: 9093}
        - {port: 6380}
    # The hosted model and the sign-in provider.
    - ports:
        - {port: 443}

serviceMonitor:
  enabled: true
  labels: {release: kube-prometheus-stack}
prometheusRule:
  enabled: true
  labels: {release: kube-prometheus-stack}
dashboards:
  enabled: true

autoscaling:
  enabled: true
  prometheusUrl: http://prometheus-operated.monitoring.svc:9090
  maxReplicas: 12

vllm:
  enabled: true
  replicas: 3
  cacheClaim: model-weights
  settings:
    max_concurrency: 256
