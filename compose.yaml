# Three nodes on MinIO. Set COVEY_PASSWORD and MINIO_PASSWORD, and see docs/install.md.
name: covey

x-environment: &environment
  COVEY_STORAGE: s3://covey/database
  COVEY_PASSWORD: ${COVEY_PASSWORD:?choose a password for dbadmin}
  COVEY_CLUSTER_LISTEN: 0.0.0.0:7433
  AWS_ENDPOINT_URL: http://minio:9000
  AWS_ACCESS_KEY_ID: covey
  AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?choose one of at least 8 characters for MinIO}

x-node: &node
  build: .
  mem_limit: 2g
  restart: on-failure
  stop_grace_period: 45s
  depends_on: [minio]

services:
  minio:
    image: minio/minio
    # A folder is a bucket.
    entrypoint: [sh, -c, mkdir -p /data/covey && exec minio server /data]
    environment:
      MINIO_ROOT_USER: covey
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD}
    volumes: ["minio:/data"]
  node1:
    <<: *node
    environment: { <<: *environment, COVEY_NODE: node1, COVEY_ADVERTISE: "node1:7433" }
    ports: ["127.0.0.1:5433:5433", "127.0.0.1:8433:8433"]
  node2:
    <<: *node
    environment: { <<: *environment, COVEY_NODE: node2, COVEY_ADVERTISE: "node2:7433" }
    ports: ["127.0.0.1:5434:5433", "127.0.0.1:8434:8433"]
  node3:
    <<: *node
    environment: { <<: *environment, COVEY_NODE: node3, COVEY_ADVERTISE: "node3:7433" }
    ports: ["127.0.0.1:5435:5433", "127.0.0.1:8435:8433"]

volumes:
  minio:
