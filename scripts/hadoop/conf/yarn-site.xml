<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <property><name>yarn.resourcemanager.hostname</name><value>127.0.0.1</value></property>
  <property><name>yarn.resourcemanager.webapp.address</name><value>127.0.0.1:@RM_WEB@</value></property>
  <property><name>yarn.resourcemanager.address</name><value>127.0.0.1:@RM_RPC@</value></property>
  <property><name>yarn.resourcemanager.scheduler.address</name><value>127.0.0.1:@RM_SCHEDULER@</value></property>
  <property><name>yarn.resourcemanager.resource-tracker.address</name><value>127.0.0.1:@RM_TRACKER@</value></property>
  <property><name>yarn.resourcemanager.admin.address</name><value>127.0.0.1:@RM_ADMIN@</value></property>
  <property><name>yarn.resourcemanager.connect.retry-interval.ms</name><value>500</value></property>

  <!-- Applications outlive a restart of the ResourceManager. -->
  <property><name>yarn.resourcemanager.recovery.enabled</name><value>true</value></property>
  <property><name>yarn.resourcemanager.fs.state-store.uri</name><value>file://${mini.data}/state</value></property>

  <!-- By default these directories are in /tmp, where all clusters would share them. -->
  <property><name>yarn.node-attribute.fs-store.root-dir</name><value>file://${mini.data}/attributes</value></property>
  <property><name>yarn.node-labels.fs-store.root-dir</name><value>file://${mini.data}/labels</value></property>

  <property><name>yarn.scheduler.minimum-allocation-mb</name><value>128</value></property>
  <property><name>yarn.scheduler.maximum-allocation-vcores</name><value>8</value></property>

  <!-- Preemption reclaims all of a queue's guaranteed capacity in one pass. -->
  <property><name>yarn.resourcemanager.scheduler.monitor.enable</name><value>true</value></property>
  <property><name>yarn.resourcemanager.monitor.capacity.preemption.monitoring_interval</name><value>1000</value></property>
  <property><name>yarn.resourcemanager.monitor.capacity.preemption.total_preemption_per_round</name><value>1</value></property>
  <property><name>yarn.resourcemanager.monitor.capacity.preemption.natural_termination_factor</name><value>1</value></property>

  <property><name>yarn.nodemanager.hostname</name><value>localhost</value></property>
  <property><name>yarn.nodemanager.webapp.address</name><value>localhost:${mini.web.port}</value></property>
  <property><name>yarn.nodemanager.address</name><value>localhost:${mini.main.port}</value></property>
  <property><name>yarn.nodemanager.localizer.address</name><value>localhost:${mini.side.port}</value></property>
  <property><name>yarn.nodemanager.local-dirs</name><value>${mini.data}/local</value></property>
  <property><name>yarn.nodemanager.log-dirs</name><value>${mini.data}/userlogs</value></property>
  <property><name>yarn.nodemanager.resource.memory-mb</name><value>8192</value></property>
  <property><name>yarn.nodemanager.resource.cpu-vcores</name><value>8</value></property>
  <property><name>yarn.nodemanager.aux-services</name><value>@SHUFFLE@</value></property>
  <property><name>yarn.nodemanager.vmem-check-enabled</name><value>@VMEM_CHECK@</value></property>
  <property><name>yarn.log-aggregation-enable</name><value>@LOG_AGGREGATION@</value></property>

  <!-- Otherwise a NodeManager leaves memory limits to cgroups, even where it has none. -->
  <property><name>yarn.nodemanager.resource.memory.enforced</name><value>false</value></property>

  <!-- A developer's disk is often fuller than the 90% at which a node counts as unhealthy. -->
  <property><name>yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage</name><value>100</value></property>

  <property><name>yarn.cluster.max-application-priority</name><value>10</value></property>
</configuration>
