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

  <artifactId>descent-distributed</artifactId>
  <name>Descent distributed</name>
  <description>An optimizer whose state is sharded across workers, on TCP and NCCL</description>

  <properties>
    <module.name>dev.descent.distributed</module.name>
    <javadoc.onClassPath>false</javadoc.onClassPath>
    <javadoc.hidden>dev.descent.distributed.internal,dev.descent.distributed.internal.*</javadoc.hidden>
  </properties>

  <dependencies>
    <dependency>
      <groupId>dev.descent</groupId>
      <artifactId>descent-core</artifactId>
    </dependency>
    <!-- A job on GPUs names it itself. -->
    <dependency>
      <groupId>dev.descent</groupId>
      <artifactId>descent-cuda</artifactId>
      <optional>true</optional>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <!-- Other modules' tests train the same toy model, and start workers alike. -->
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <configuration>
          <excludes>
            <exclude>**/*.ptxas</exclude>
          </excludes>
        </configuration>
        <executions>
          <execution>
            <goals>
              <goal>test-jar</goal>
            </goals>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <id>native</id>
      <activation>
        <os>
          <family>unix</family>
        </os>
      </activation>
      <build>
        <plugins>
          <plugin>
            <groupId>org.codehaus.mojo</groupId>
            <artifactId>exec-maven-plugin</artifactId>
            <configuration>
              <executable>sh</executable>
            </configuration>
            <executions>
              <execution>
                <id>kernels</id>
                <phase>process-resources</phase>
                <goals>
                  <goal>exec</goal>
                </goals>
                <configuration>
                  <arguments>
                    <argument>../../native/build</argument>
                    <argument>distributed</argument>
                    <argument>${project.build.directory}</argument>
                    <argument>${cuda.architectures}</argument>
                  </arguments>
                </configuration>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>

    <profile>
      <id>tests</id>
      <activation>
        <property>
          <name>maven.test.skip</name>
          <value>!true</value>
        </property>
      </activation>
      <dependencies>
        <dependency>
          <groupId>dev.descent</groupId>
          <artifactId>descent-cuda</artifactId>
          <version>${project.version}</version>
          <type>test-jar</type>
          <scope>test</scope>
        </dependency>
        <dependency>
          <groupId>dev.descent</groupId>
          <artifactId>descent-core</artifactId>
          <version>${project.version}</version>
          <type>test-jar</type>
          <scope>test</scope>
        </dependency>
        <dependency>
          <groupId>net.jqwik</groupId>
          <artifactId>jqwik</artifactId>
          <version>1.9.3</version>
          <scope>test</scope>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
