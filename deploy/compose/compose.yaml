# A PHP shop behind tollhook. In this directory:
#
#   echo k3y_demo | sudo install --owner 65532 --mode 400 /dev/stdin config/ppay-secret
#   docker compose up --build --detach
#   docker compose exec tollhook tollhook send ppay
#   docker compose logs shop
services:
  tollhook:
    build: ../..
    restart: unless-stopped
    ports:
      - 8480:8480
      - 127.0.0.1:9480:9480
    volumes:
      # The whole directory, since a mounted file stays the old one when an editor renames a new one over it.
      - ./config:/etc/tollhook:ro
      # `docker compose down --volumes` deletes this, with the events that are waiting.
      - store:/var/lib/tollhook
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    stop_grace_period: 1m
    # So tollhook is stopped first, while the shop can still finish what it was sent.
    depends_on: [shop]

  # It publishes no port, so nothing reaches it past tollhook.
  shop:
    image: php:8.2-apache
    restart: unless-stopped
    volumes:
      - ./shop:/var/www/html:ro

volumes:
  store:
