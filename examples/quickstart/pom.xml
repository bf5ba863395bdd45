<?xml version="1.0" encoding="UTF-8"?>
<!-- A project of its own. With Descent installed, and Maven on JDK 25: mvn -q compile exec:exec -->
<project xmlns="http://maven.apache.org/POM/4.0.0"
         xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <groupId>example</groupId>
  <artifactId>quickstart</artifactId>
  <version>1</version>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <maven.compiler.release>25</maven.compiler.release>
    <descent.version>0.3.0</descent.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>dev.descent</groupId>
      <artifactId>descent-core</artifactId>
      <version>${descent.version}</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.3.1</version>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.14.1</version>
      </plugin>
      <plugin>
        <groupId>org.codehaus.mojo</groupId>
        <artifactId>exec-maven-plugin</artifactId>
        <version>3.6.3</version>
        <configuration>
          <executable>${java.home}/bin/java</executable>
          <arguments>
            <argument>--add-modules=jdk.incubator.vector</argument>
            <argument>--enable-native-access=ALL-UNNAMED</argument>
            <argument>-classpath</argument>
            <classpath/>
            <argument>Quickstart</argument>
          </arguments>
        </configuration>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <!-- -Pcuda: lets Device.auto() find a GPU. -->
    <profile>
      <id>cuda</id>
      <dependencies>
        <dependency>
          <groupId>dev.descent</groupId>
          <artifactId>descent-cuda</artifactId>
          <version>${descent.version}</version>
          <scope>runtime</scope>
        </dependency>
      </dependencies>
    </profile>

    <!-- -Ddescent.repository=FOLDER: takes Descent from a package instead of ~/.m2. -->
    <profile>
      <id>package</id>
      <activation>
        <property>
          <name>descent.repository</name>
        </property>
      </activation>
      <repositories>
        <repository>
          <id>descent</id>
          <url>file://${descent.repository}</url>
        </repository>
      </repositories>
    </profile>
  </profiles>
</project>
