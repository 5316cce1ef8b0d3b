<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <property><name>dfs.replication</name><value>2</value></property>
  <property><name>dfs.namenode.http-address</name><value>127.0.0.1:@NN_WEB@</value></property>
  <property><name>dfs.namenode.safemode.extension</name><value>0</value></property>
  <property><name>dfs.namenode.fs-limits.min-block-size</name><value>512</value></property>
  <property><name>dfs.blocksize</name><value>@BLOCK_SIZE@</value></property>

  <property><name>dfs.datanode.hostname</name><value>localhost</value></property>
  <property><name>dfs.datanode.http.address</name><value>127.0.0.1:${mini.web.port}</value></property>
  <property><name>dfs.datanode.address</name><value>127.0.0.1:${mini.main.port}</value></property>
  <property><name>dfs.datanode.ipc.address</name><value>127.0.0.1:${mini.side.port}</value></property>

  <!-- After a DataNode dies during a write, the file is closed in about one second instead of twelve. -->
  <property><name>dfs.heartbeat.interval</name><value>1</value></property>
  <property><name>ipc.client.connect.retry.interval</name><value>50</value></property>

  <!-- With so few nodes, one busy writer would make the NameNode reject every DataNode as overloaded. -->
  <property><name>dfs.namenode.redundancy.considerLoad</name><value>false</value></property>
</configuration>
