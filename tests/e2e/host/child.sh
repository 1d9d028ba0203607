#!/bin/sh
# child NAME [ON_START [ON_TERM]]: a well-behaved daemon that notes its starts and stops in the file `events`.
trap 'echo "stop $1" >>events; eval "${3:-}"; exit 0' TERM
echo "start $1" >>events
eval "${2:-}"
while :; do
    sleep 1000 &
    wait
done
