<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <!-- scripts/mini-hadoop fills in the placeholders between at signs, and gives each daemon its own mini.* properties. -->
  <property><name>fs.defaultFS</name><value>hdfs://127.0.0.1:@NN_RPC@</value></property>
  <property><name>hadoop.tmp.dir</name><value>${mini.data}</value></property>
</configuration>
