<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0"
         xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <!-- It has no parent, which would also set the version of JUnit in every project that imports it. -->
  <groupId>dev.descent</groupId>
  <artifactId>descent-bom</artifactId>
  <version>0.3.0</version>
  <packaging>pom</packaging>

  <name>Descent bill of materials</name>
  <description>Gives all of Descent's artifacts one version</description>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>dev.descent</groupId>
        <artifactId>descent-core</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>dev.descent</groupId>
        <artifactId>descent-cuda</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>dev.descent</groupId>
        <artifactId>descent-distributed</artifactId>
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
        <groupId>dev.descent</groupId>
        <artifactId>descent-spark</artifactId>
        <version>${project.version}</version>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <profiles>
    <profile>
      <id>release</id>
      <properties>
        <release.folder>${maven.multiModuleProjectDirectory}/target/repository</release.folder>
      </properties>
      <distributionManagement>
        <repository>
          <id>release</id>
          <url>file://${release.folder}</url>
        </repository>
      </distributionManagement>
    </profile>
    <!-- So that "mvn -Plint spotless:apply" at the top finds the plugin here too. -->
    <profile>
      <id>lint</id>
      <build>
        <plugins>
          <plugin>
            <groupId>com.diffplug.spotless</groupId>
            <artifactId>spotless-maven-plugin</artifactId>
            <version>3.5.1</version>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>
