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

  <artifactId>descent-pytorch</artifactId>
  <name>Descent for JavaCPP PyTorch</name>
  <description>A fused optimizer for the tensors of JavaCPP PyTorch</description>

  <properties>
    <module.name>dev.descent.pytorch</module.name>
    <!-- The oldest version that the adapter supports. scripts/check-newer-pytorch overrides these. -->
    <torch.version>2.10.0</torch.version>
    <openblas.version>0.3.31</openblas.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>dev.descent</groupId>
      <artifactId>descent-core</artifactId>
    </dependency>
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>pytorch</artifactId>
      <version>${torch.version}-${javacpp.version}</version>
      <scope>provided</scope>
    </dependency>
    <!-- The Java class of a CUDA stream. PyTorch's GPU build brings it. -->
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>cuda</artifactId>
      <version>13.1-9.19-1.5.13</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>pytorch</artifactId>
      <version>${torch.version}-${javacpp.version}</version>
      <classifier>linux-x86_64</classifier>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>openblas</artifactId>
      <version>${openblas.version}-${javacpp.version}</version>
      <classifier>linux-x86_64</classifier>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>javacpp</artifactId>
      <version>${javacpp.version}</version>
      <classifier>linux-x86_64</classifier>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <configuration>
          <!-- A heap of fixed size, so that a test can watch the size of the process. -->
          <argLine>${jvm.flags} -Xms256m -Xmx256m -XX:+AlwaysPreTouch -Dorg.bytedeco.javacpp.maxPhysicalBytes=4g</argLine>
          <environmentVariables>
            <!-- On tiny tensors, more threads only wait for each other. -->
            <OMP_NUM_THREADS>1</OMP_NUM_THREADS>
          </environmentVariables>
          <!-- As for a user without a GPU. -->
          <classpathDependencyExcludes>org.bytedeco:cuda</classpathDependencyExcludes>
        </configuration>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <!-- The contract of the front ends is among core's tests, which are not built when skipped. -->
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
          <artifactId>descent-core</artifactId>
          <version>${project.version}</version>
          <type>test-jar</type>
          <scope>test</scope>
        </dependency>
        <dependency>
          <groupId>dev.descent</groupId>
          <artifactId>descent-distributed</artifactId>
          <version>${project.version}</version>
          <scope>test</scope>
        </dependency>
        <dependency>
          <groupId>dev.descent</groupId>
          <artifactId>descent-distributed</artifactId>
          <version>${project.version}</version>
          <type>test-jar</type>
          <scope>test</scope>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
