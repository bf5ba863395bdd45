<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0"
         xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <groupId>dev.descent</groupId>
  <artifactId>descent-parent</artifactId>
  <version>0.3.0</version>
  <packaging>pom</packaging>

  <name>Descent</name>
  <description>Fused optimizers for training on the JVM</description>

  <licenses>
    <license>
      <name>Apache-2.0</name>
      <url>https://www.apache.org/licenses/LICENSE-2.0.txt</url>
    </license>
  </licenses>

  <modules>
    <module>src/core</module>
    <module>src/cuda</module>
    <module>src/cli</module>
    <module>src/dl4j</module>
    <module>src/pytorch</module>
    <module>src/djl</module>
    <module>src/distributed</module>
    <module>src/spark</module>
    <module>src/bom</module>
    <module>benchmarks/harness</module>
    <module>benchmarks</module>
    <module>benchmarks/adapters</module>
    <module>benchmarks/sharded</module>
    <module>examples/gpt</module>
    <module>examples/finetune</module>
    <module>examples/djl</module>
    <module>examples/spark</module>
    <!-- Last, since it reads the classes of all the others. -->
    <module>src/architecture</module>
  </modules>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <maven.compiler.source>25</maven.compiler.source>
    <maven.compiler.target>25</maven.compiler.target>
    <dl4j.version>1.0.0-M2.1</dl4j.version>
    <javacpp.version>1.5.13</javacpp.version>
    <spark.version>4.3.0</spark.version>
    <!-- Each module sets its own. -->
    <module.name>dev.descent.parent</module.name>
    <jvm.flags>--add-modules jdk.incubator.vector --enable-native-access=ALL-UNNAMED</jvm.flags>
    <!-- Tests tagged "huge" need about 18 GiB; -DexcludedGroups=none runs them. -->
    <excludedGroups>huge</excludedGroups>
    <!-- The GPUs that get machine code, such as 80,90,100. Others compile the PTX when they load it.
         "host" is this machine's GPUs, or 90 if it has none. -->
    <cuda.architectures>host</cuda.architectures>
    <djl.version>0.36.0</djl.version>
    <djl.pytorch.version>2.7.1</djl.pytorch.version>
    <djl.platform>linux-x86_64</djl.platform>
    <!-- A module that nobody depends on sets this, and stays out of a release too. -->
    <maven.install.skip>false</maven.install.skip>
    <javadoc.hidden>dev.descent.internal,dev.descent.internal.*</javadoc.hidden>
    <!-- A module with a module-info.java sets this to false. -->
    <javadoc.onClassPath>true</javadoc.onClassPath>
    <!-- Further Error Prone options, for a module to set. -->
    <lint.options></lint.options>
  </properties>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>org.junit</groupId>
        <artifactId>junit-bom</artifactId>
        <version>5.14.5</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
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
    </dependencies>
  </dependencyManagement>

  <dependencies>
    <dependency>
      <groupId>org.jspecify</groupId>
      <artifactId>jspecify</artifactId>
      <version>1.0.1</version>
    </dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.assertj</groupId>
      <artifactId>assertj-core</artifactId>
      <version>3.27.7</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <sourceDirectory>main/java</sourceDirectory>
    <testSourceDirectory>test/java</testSourceDirectory>
    <resources>
      <resource>
        <directory>main/resources</directory>
      </resource>
    </resources>
    <testResources>
      <testResource>
        <directory>test/resources</directory>
      </testResource>
    </testResources>

    <pluginManagement>
      <plugins>
        <plugin>
          <artifactId>maven-resources-plugin</artifactId>
          <version>3.3.1</version>
        </plugin>
        <plugin>
          <artifactId>maven-install-plugin</artifactId>
          <version>3.1.4</version>
        </plugin>
        <plugin>
          <artifactId>maven-shade-plugin</artifactId>
          <version>3.6.2</version>
        </plugin>
        <plugin>
          <artifactId>maven-dependency-plugin</artifactId>
          <version>3.9.0</version>
        </plugin>
        <plugin>
          <groupId>org.codehaus.mojo</groupId>
          <artifactId>exec-maven-plugin</artifactId>
          <version>3.6.3</version>
        </plugin>
        <plugin>
          <artifactId>maven-compiler-plugin</artifactId>
          <version>3.14.1</version>
          <configuration>
            <compilerArgs>
              <arg>--add-modules=jdk.incubator.vector</arg>
            </compilerArgs>
            <!-- Tests use other modules' internals and test jars, so they are on the class path. -->
            <useModulePath>false</useModulePath>
          </configuration>
        </plugin>
        <plugin>
          <artifactId>maven-surefire-plugin</artifactId>
          <version>3.5.4</version>
          <configuration>
            <argLine>${jvm.flags}</argLine>
            <useModulePath>false</useModulePath>
            <!-- What tests print goes to target/surefire-reports. Their results stay here. -->
            <redirectTestOutputToFile>true</redirectTestOutputToFile>
          </configuration>
        </plugin>
        <plugin>
          <artifactId>maven-jar-plugin</artifactId>
          <version>3.5.0</version>
          <configuration>
            <archive>
              <manifestEntries>
                <Automatic-Module-Name>${module.name}</Automatic-Module-Name>
              </manifestEntries>
            </archive>
          </configuration>
        </plugin>
      </plugins>
    </pluginManagement>
  </build>

  <profiles>
    <!-- When Maven itself runs on an older JDK, find an installed JDK 25 to compile and test with. -->
    <profile>
      <id>find-jdk</id>
      <activation>
        <jdk>(,25)</jdk>
      </activation>
      <build>
        <plugins>
          <plugin>
            <artifactId>maven-toolchains-plugin</artifactId>
            <version>3.2.0</version>
            <executions>
              <execution>
                <goals>
                  <goal>select-jdk-toolchain</goal>
                </goals>
                <configuration>
                  <version>[25,)</version>
                </configuration>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>

    <!-- Without a GPU, every module's tests and the processes that they start get the CUDA emulator. -->
    <profile>
      <id>emulator</id>
      <activation>
        <file>
          <missing>/dev/nvidiactl</missing>
        </file>
      </activation>
      <build>
        <pluginManagement>
          <plugins>
            <plugin>
              <artifactId>maven-surefire-plugin</artifactId>
              <configuration>
                <environmentVariables>
                  <LD_LIBRARY_PATH>${maven.multiModuleProjectDirectory}/src/cuda/target/emulator</LD_LIBRARY_PATH>
                </environmentVariables>
              </configuration>
            </plugin>
          </plugins>
        </pluginManagement>
      </build>
    </profile>

    <!-- Adds sources, Javadoc and machine code for every GPU.
         The deploy phase then writes a Maven repository to a folder. -->
    <profile>
      <id>release</id>
      <properties>
        <!-- Code for 8.0 also runs on 8.6 and 8.9, and that for 10.0 on 10.3. -->
        <cuda.architectures>75,80,90,100,120</cuda.architectures>
        <release.folder>${maven.multiModuleProjectDirectory}/target/repository</release.folder>
        <maven.source.skip>${maven.install.skip}</maven.source.skip>
        <maven.javadoc.skip>${maven.install.skip}</maven.javadoc.skip>
        <maven.deploy.skip>${maven.install.skip}</maven.deploy.skip>
      </properties>
      <build>
        <plugins>
          <plugin>
            <artifactId>maven-source-plugin</artifactId>
            <version>3.4.0</version>
            <executions>
              <execution>
                <goals>
                  <goal>jar-no-fork</goal>
                </goals>
              </execution>
            </executions>
          </plugin>
          <plugin>
            <artifactId>maven-javadoc-plugin</artifactId>
            <version>3.12.0</version>
            <configuration>
              <excludePackageNames>${javadoc.hidden}</excludePackageNames>
              <additionalOptions>--add-modules=jdk.incubator.vector --no-fonts</additionalOptions>
              <additionalJOption>-J-XX:TieredStopAtLevel=1</additionalJOption>
              <doclint>all,-missing</doclint>
              <detectOfflineLinks>false</detectOfflineLinks>
              <legacyMode>${javadoc.onClassPath}</legacyMode>
              <quiet>true</quiet>
            </configuration>
            <executions>
              <execution>
                <goals>
                  <goal>jar</goal>
                </goals>
              </execution>
            </executions>
          </plugin>
          <plugin>
            <artifactId>maven-deploy-plugin</artifactId>
            <version>3.1.4</version>
            <configuration>
              <altDeploymentRepository>release::file://${release.folder}</altDeploymentRepository>
            </configuration>
          </plugin>
        </plugins>
      </build>
    </profile>

    <!-- The formatter check and Error Prone on all code, and NullAway on the source. Needs Maven on JDK 25. -->
    <profile>
      <id>lint</id>
      <build>
        <plugins>
          <plugin>
            <groupId>com.diffplug.spotless</groupId>
            <artifactId>spotless-maven-plugin</artifactId>
            <version>3.5.1</version>
            <configuration>
              <java>
                <includes>
                  <include>main/java/**/*.java</include>
                  <include>test/java/**/*.java</include>
                </includes>
                <googleJavaFormat>
                  <version>1.35.0</version>
                </googleJavaFormat>
              </java>
            </configuration>
            <executions>
              <execution>
                <phase>validate</phase>
                <goals>
                  <goal>check</goal>
                </goals>
              </execution>
            </executions>
          </plugin>
          <plugin>
            <artifactId>maven-compiler-plugin</artifactId>
            <configuration>
              <fork>true</fork>
              <compilerArgs combine.children="append">
                <arg>-Werror</arg>
                <arg>-Xlint:all,-incubating,-restricted,-processing,-classfile,-path,-try,-serial</arg>
                <arg>-XDcompilePolicy=simple</arg>
                <arg>--should-stop=ifError=FLOW</arg>
                <arg>-J-XX:TieredStopAtLevel=1</arg>
                <arg>-J--add-exports=jdk.compiler/com.sun.tools.javac.api=ALL-UNNAMED</arg>
                <arg>-J--add-exports=jdk.compiler/com.sun.tools.javac.file=ALL-UNNAMED</arg>
                <arg>-J--add-exports=jdk.compiler/com.sun.tools.javac.main=ALL-UNNAMED</arg>
                <arg>-J--add-exports=jdk.compiler/com.sun.tools.javac.model=ALL-UNNAMED</arg>
                <arg>-J--add-exports=jdk.compiler/com.sun.tools.javac.parser=ALL-UNNAMED</arg>
                <arg>-J--add-exports=jdk.compiler/com.sun.tools.javac.processing=ALL-UNNAMED</arg>
                <arg>-J--add-exports=jdk.compiler/com.sun.tools.javac.tree=ALL-UNNAMED</arg>
                <arg>-J--add-exports=jdk.compiler/com.sun.tools.javac.util=ALL-UNNAMED</arg>
                <arg>-J--add-opens=jdk.compiler/com.sun.tools.javac.code=ALL-UNNAMED</arg>
                <arg>-J--add-opens=jdk.compiler/com.sun.tools.javac.comp=ALL-UNNAMED</arg>
              </compilerArgs>
              <annotationProcessorPaths combine.children="append">
                <path>
                  <groupId>com.google.errorprone</groupId>
                  <artifactId>error_prone_core</artifactId>
                  <version>2.50.0</version>
                </path>
                <path>
                  <groupId>com.uber.nullaway</groupId>
                  <artifactId>nullaway</artifactId>
                  <version>0.13.8</version>
                </path>
              </annotationProcessorPaths>
            </configuration>
            <executions>
              <execution>
                <id>default-compile</id>
                <configuration>
                  <compilerArgs combine.children="append">
                    <arg>-Xplugin:ErrorProne -XepExcludedPaths:.*/target/.* -Xep:NullAway:ERROR -XepOpt:NullAway:AnnotatedPackages=dev.descent ${lint.options}</arg>
                  </compilerArgs>
                </configuration>
              </execution>
              <execution>
                <id>default-testCompile</id>
                <configuration>
                  <compilerArgs combine.children="append">
                    <arg>-Xplugin:ErrorProne -Xep:NullAway:OFF -XepOpt:NullAway:AnnotatedPackages=dev.descent ${lint.options}</arg>
                  </compilerArgs>
                </configuration>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>
