# A mini-Hadoop with a host per daemon. scripts/compose/run builds the image.
name: newt

x-host: &host
  image: newt-hadoop
  init: true
  pull_policy: never

services:
  nn: {<<: *host, hostname: nn, command: [nn]}
  rm: {<<: *host, hostname: rm, command: [rm]}
  dn1: {<<: *host, hostname: dn1, command: [dn1]}
  dn2: {<<: *host, hostname: dn2, command: [dn2]}
  dn3: {<<: *host, hostname: dn3, command: [dn3]}
  nm1: {<<: *host, hostname: nm1, command: [nm1]}
  nm2: {<<: *host, hostname: nm2, command: [nm2]}
  client: {<<: *host, hostname: client, command: [client]}

networks:
  default:
    # The name becomes part of host names, and Java rejects the underscore in the default name.
    name: newt-hadoop
    internal: true
