#!/usr/bin/env bash
# Makes a key and a Dask config with which only those who hold that key can join or use a cluster.
#   cluster/tls.sh ~/daskpart-tls && export DASK_CONFIG=~/daskpart-tls/dask.yaml
# Then start a recipe and daskpart as usual. Every host needs the folder, under the same path.
set -euo pipefail
umask 077
mkdir "${1:?Give a new folder for the key.}"
cd "$1"

# One self-signed certificate is the authority and every party. Dask does not check host names.
openssl req -x509 -newkey rsa:3072 -nodes -days 365 -subj /CN=daskpart -keyout key.pem -out cert.pem \
  -addext keyUsage=digitalSignature,keyCertSign 2>/dev/null

here=${PWD//\'/\'\'}
cat >dask.yaml <<CONFIG
distributed:
  comm:
    default-scheme: tls
    require-encryption: true
    tls:
      ca-file: '$here/cert.pem'
      scheduler: &party {cert: '$here/cert.pem', key: '$here/key.pem'}
      worker: *party
      client: *party
CONFIG
