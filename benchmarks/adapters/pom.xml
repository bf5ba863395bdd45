<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0"
         xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>dev.descent</groupId>
    <artifactId>descent-parent</artifactId>
    <version>0.3.0</version>
    <relativePath>../../pom.xml</relativePath>
  </parent>

  <artifactId>descent-benchmarks-adapters</artifactId>
  <name>Descent benchmarks: adapters</name>
  <description>Times the adapters beside their frameworks' own optimizers</description>

  <properties>
    <module.name>dev.descent.benchmarks.adapters</module.name>
    <maven.install.skip>true</maven.install.skip>
  </properties>

  <!-- To compile with. The frameworks need different natives, so ../run gives each its own class path. -->
  <dependencies>
    <dependency>
      <groupId>dev.descent</groupId>
      <artifactId>descent-benchmarks-harness</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>dev.descent</groupId>
      <artifactId>descent-djl</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>dev.descent</groupId>
      <artifactId>descent-dl4j</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>dev.descent</groupId>
      <artifactId>descent-pytorch</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>ai.djl.pytorch</groupId>
      <artifactId>pytorch-engine</artifactId>
      <version>${djl.version}</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>org.deeplearning4j</groupId>
      <artifactId>deeplearning4j-nn</artifactId>
      <version>${dl4j.version}</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>pytorch</artifactId>
      <version>2.10.0-${javacpp.version}</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <build>
    <finalName>adapters</finalName>
  </build>
</project>
