# A member's configuration. The test fills in each $variable, and appends the manual's lines.
scope: shop
name: $name
restapi:
  listen: 127.0.0.1:$api_port
  connect_address: 127.0.0.1:$api_port
etcd3:
  hosts: 127.0.0.1:$etcd_port
watchdog:
  mode: 'off'
bootstrap:
  dcs:
    # A failover takes this many seconds. With fewer, a busy machine could depose a live leader.
    ttl: 20
    loop_wait: 1
    retry_timeout: 9
    maximum_lag_on_failover: 1000000000
    postgresql:
      use_pg_rewind: true
  initdb: [no-sync, no-locale, encoding: UTF8]
postgresql:
  listen: 127.0.0.1:$port
  connect_address: 127.0.0.1:$port
  data_dir: $dir/data
  bin_dir: $bindir
  pgpass: $dir/pgpass
  use_unix_socket: true
  use_unix_socket_repl: true
  authentication:
    superuser: {username: postgres, password: $secret}
    replication: {username: replicator, password: $secret}
  pg_hba:
    - local all,replication all trust
    - host all,replication all 127.0.0.1/32 scram-sha-256
  basebackup: [no-sync, checkpoint: fast]
  parameters:
    unix_socket_directories: $dir
    shared_buffers: 32MB
    fsync: 'off'
