# One container beside the equipment, with a broker that already exists.
# Put model.json in a folder `data` next to this file, and the settings in `modewatch.env`.
services:
  modewatch:
    image: modewatch:local
    build: ../..
    restart: unless-stopped
    env_file: modewatch.env
    ports: ["127.0.0.1:8000:8000"]
    # The folder rather than the file, so that the service sees a model that replaces the old one.
    volumes: ["./data:/data:ro"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 1g
    stop_grace_period: 30s
    logging:
      driver: local
