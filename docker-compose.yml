# The cluster that `lab` starts in Docker, for those who would rather have Compose own it:
#
#   docker compose up -d
#   lab up                   # makes the members a replica set, and prints the connection string
#   docker compose down -v
#
# `lab` finds the containers by their labels, and knows these ports.

x-member: &member
  image: ${LAB_IMAGE:-mongo:8.0}
  # The members share the holder's network, so 127.0.0.1:PORT works inside and outside.
  network_mode: service:holder
  environment:
    # The official image sets rseq=0, with which MongoDB 8 does not start on Linux 6.19 or later.
    GLIBC_TUNABLES: glibc.pthread.rseq=1

services:
  holder:
    image: ${LAB_IMAGE:-mongo:8.0}
    entrypoint: [sleep, infinity]
    stop_signal: SIGKILL
    ports:
      - 127.0.0.1:27117:27117
      - 127.0.0.1:27118:27118
      - 127.0.0.1:27119:27119
    labels: { contention-lab.cluster: lab, contention-lab.role: holder }

  member-0:
    <<: *member
    command: >-
      mongod --bind_ip_all --replSet lab --port 27117 --wiredTigerCacheSizeGB 0.25
      --oplogSize 2048 --nounixsocket --setParameter enableTestCommands=1
    labels: { contention-lab.cluster: lab, contention-lab.role: member-0 }

  member-1:
    <<: *member
    command: >-
      mongod --bind_ip_all --replSet lab --port 27118 --wiredTigerCacheSizeGB 0.25
      --oplogSize 2048 --nounixsocket --setParameter enableTestCommands=1
    labels: { contention-lab.cluster: lab, contention-lab.role: member-1 }

  member-2:
    <<: *member
    command: >-
      mongod --bind_ip_all --replSet lab --port 27119 --wiredTigerCacheSizeGB 0.25
      --oplogSize 2048 --nounixsocket --setParameter enableTestCommands=1
    labels: { contention-lab.cluster: lab, contention-lab.role: member-2 }
