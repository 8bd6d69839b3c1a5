<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>org.nightrounds</groupId>
  <artifactId>nightrounds-android</artifactId>
  <version>0.1.0</version>
  <packaging>pom</packaging>
  <description>Takes part in a nightrounds study from an Android app.</description>
  <dependencies>
    <dependency>
      <groupId>com.google.code.gson</groupId>
      <artifactId>gson</artifactId>
      <version>2.13.2</version>
    </dependency>
    <dependency>
      <groupId>com.google.crypto.tink</groupId>
      <artifactId>tink-android</artifactId>
      <version>1.18.0</version>
      <exclusions>
        <!-- Annotations, of no use at run time, and not on Maven Central. -->
        <exclusion>
          <groupId>androidx.annotation</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.tensorflow</groupId>
      <artifactId>tensorflow-lite</artifactId>
      <version>2.16.1</version>
      <type>aar</type>
      <exclusions>
        <!-- Its POM names this AAR without a type, which Maven takes for a JAR. It is named properly below. -->
        <exclusion>
          <groupId>org.tensorflow</groupId>
          <artifactId>tensorflow-lite-api</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.tensorflow</groupId>
      <artifactId>tensorflow-lite-api</artifactId>
      <version>2.16.1</version>
      <type>aar</type>
    </dependency>
  </dependencies>
</project>
