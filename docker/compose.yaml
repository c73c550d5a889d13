# The whole pipeline on one machine, for trying it out. docs/deploying.md says how to use it.
name: strictstream

x-locked-down: &locked-down
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-strictstream: &strictstream
  <<: *locked-down
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      LOCK: ${LOCK:-runtime}
  environment:
    STRICTSTREAM_MODELS__0__MODEL: &model ${MODEL:-qwen3:4b-instruct}
  volumes:
    - ./settings:/etc/strictstream:ro
    - ${DOCS:-../demo/documents}:/documents:ro

services:
  worker:
    <<: *strictstream
    command: [run]
    stop_grace_period: 55s  # worker.drain_seconds, and 30 s to commit and leave
    depends_on:
      kafka: {condition: service_healthy}
      redis: {condition: service_healthy}
      model-download: {condition: service_completed_successfully}

  review:
    <<: *strictstream
    command: [review]
    ports: ["127.0.0.1:8765:8080"]  # To the sign-in proxy, not to the app.
    depends_on:
      kafka: {condition: service_healthy}

  sign-in:
    <<: *locked-down
    image: nginxinc/nginx-unprivileged:1.28-alpine
    network_mode: service:review
    entrypoint: [sh, /etc/sign-in/start.sh]
    environment:
      REVIEW_USER: ${REVIEW_USER:-reviewer}
      REVIEW_PASSWORD: ${REVIEW_PASSWORD:-}
    volumes:
      - ./sign-in:/etc/sign-in:ro
    depends_on:
      review: {condition: service_started, restart: true}

  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # A topic that a reader created by asking for it would let dead letters expire.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 60s
      timeout: 30s
      start_period: 120s
      start_interval: 3s

  redis:
    image: redis:8-alpine
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  model:
    image: &ollama ollama/ollama:0.24.0
    restart: unless-stopped
    volumes: ["models:/root/.ollama"]
    healthcheck:
      test: [CMD, ollama, list]
      interval: 5s
      start_period: 30s

  model-download:
    image: *ollama
    command: [pull, *model]
    environment:
      OLLAMA_HOST: model:11434
    depends_on:
      model: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/strictstream/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.3.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anyone on this machine may look, and there is no account that could change anything.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/pipeline.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/strictstream.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/strictstream.yaml:ro
      - ../helm/strictstream/files/dashboards:/etc/dashboards:ro

volumes:
  kafka:
  redis:
  models:
  prometheus:
