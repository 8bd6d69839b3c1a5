<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>org.nightrounds</groupId>
  <artifactId>nightrounds-android-tests</artifactId>
  <version>0.1.0</version>
  <packaging>pom</packaging>
  <description>What tests the Android layer on a desktop JVM.</description>
  <dependencies>
    <dependency>
      <groupId>junit</groupId>
      <artifactId>junit</artifactId>
      <version>4.13.2</version>
    </dependency>
    <dependency>
      <groupId>org.robolectric</groupId>
      <artifactId>robolectric</artifactId>
      <version>4.14.1</version>
    </dependency>
    <dependency>
      <groupId>org.robolectric</groupId>
      <artifactId>android-all-instrumented</artifactId>
      <version>14-robolectric-10818077-i7</version>
    </dependency>
  </dependencies>
</project>
