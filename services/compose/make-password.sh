#!/bin/sh
# Usage: make-password.sh FOLDER
# Makes the database's password once, as `password` for Postgres and as `pgpass` for the services.
set -eu
cd "$1"
umask 077
if [ ! -s password ]; then
  node --print 'crypto.randomBytes(32).toString("hex")' >password.new
  # Postgres runs as another user, so the file must be readable by all. Only containers that mount the volume see it.
  chmod 644 password.new
  sync password.new
  mv password.new password
fi
echo "*:*:*:*:$(cat password)" >pgpass.new
mv pgpass.new pgpass
