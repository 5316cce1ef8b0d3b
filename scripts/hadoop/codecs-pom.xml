<?xml version="1.0" encoding="UTF-8"?>
<!-- What Hadoop's Lz4Codec needs, and hadoop-common marks as provided. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>newt</groupId>
  <artifactId>mini-hadoop-codecs</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.lz4</groupId>
      <artifactId>lz4-java</artifactId>
      <version>1.7.1</version>
    </dependency>
  </dependencies>
</project>
