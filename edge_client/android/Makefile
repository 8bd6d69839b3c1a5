# `make` builds the library, as a Maven repository, and the sample app. docs/android.md lists what it needs.
# `make desktop` adds what the tests run on a desktop JVM.

OUT ?= ../../build/android
VERSION := 0.1.0
MIN_SDK := 26
TARGET_SDK := 34

# The runtime's AARs, in any order. Name others to build on a newer LiteRT.
RUNTIME ?= $(OUT)/library/tensorflow-lite.aar $(OUT)/library/tensorflow-lite-api.aar
# Made on first use. Android updates an app only from an APK signed with the same key.
KEYSTORE ?= $(OUT)/debug.keystore

ANDROID := $(OUT)/tools/android-all.jar
LIBRARIES := $(OUT)/library/*:$(OUT)/runtime/*
PUBLISHED := $(OUT)/repository/org/nightrounds/nightrounds-android/$(VERSION)/nightrounds-android-$(VERSION)
JDK = $(shell java -XshowSettings:properties -version 2>&1 | sed -n 's/ *java.home = //p')
QUICK := -XX:TieredStopAtLevel=1 -XX:+UseSerialGC

files = $(shell find $(1) -type f)

# compile JAR, SOURCE FOLDERS, CLASS PATH
define compile
rm -rf $(1:.jar=.classes)
javac $(addprefix -J,$(QUICK)) --release 8 -encoding UTF-8 -proc:none -Xlint:all,-options,-classfile,-path -Werror \
	-cp '$(3)' -d $(1:.jar=.classes) $$(find $(2) -name '*.java')
jar cf $(1) -C $(1:.jar=.classes) .
endef

.PHONY: all desktop always
.DELETE_ON_ERROR:

all: $(PUBLISHED).aar $(OUT)/nightrounds-sample.apk

$(OUT)/library.fetched $(OUT)/tools.fetched $(OUT)/tests.fetched: $(OUT)/%.fetched: dependencies/%.xml
	rm -rf $(OUT)/$*
	mvn --quiet --batch-mode --update-snapshots --file $< \
		org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
		-Dmdep.stripVersion=$(if $(filter tests,$*),false,true) -DoutputDirectory='$(abspath $(OUT)/$*)'
	touch $@

$(OUT)/runtime.digest: $(OUT)/library.fetched always
	@sha256sum $(RUNTIME) >$@.new && { cmp -s $@.new $@ || cp $@.new $@; }

$(OUT)/runtime.unpacked: $(OUT)/runtime.digest
	rm -rf $(OUT)/runtime && mkdir $(OUT)/runtime
	set -e; for aar in $(RUNTIME); do \
		unzip -qo $$aar -d $(OUT)/runtime; mv $(OUT)/runtime/classes.jar $(OUT)/runtime/$$(basename $$aar .aar).jar; \
	done
	mv $(OUT)/runtime/jni $(OUT)/runtime/lib
	touch $@

# The library. The core compiles without Android on its class path, so it cannot come to need it.

$(OUT)/core.jar: $(call files,core/src) $(OUT)/runtime.unpacked
	$(call compile,$@,core/src,$(LIBRARIES))

$(OUT)/layer.jar: $(call files,library/src) $(OUT)/core.jar $(OUT)/tools.fetched
	$(call compile,$@,library/src,$(OUT)/core.jar:$(ANDROID))

$(PUBLISHED).aar: $(OUT)/layer.jar library/AndroidManifest.xml library/proguard.txt
	rm -rf $(OUT)/aar && mkdir -p $(OUT)/aar $(@D)
	cp -r $(OUT)/core.classes $(OUT)/aar/classes && cp -r $(OUT)/layer.classes/. $(OUT)/aar/classes
	jar cf $(OUT)/aar/classes.jar -C $(OUT)/aar/classes . && rm -r $(OUT)/aar/classes
	cp library/AndroidManifest.xml library/proguard.txt $(OUT)/aar && touch $(OUT)/aar/R.txt
	jar cfM $@ -C $(OUT)/aar .
	sed 's/<packaging>pom/<packaging>aar/' dependencies/library.xml >$(PUBLISHED).pom

# The sample app.

$(OUT)/resources.apk: app/AndroidManifest.xml $(call files,app/res) $(OUT)/tools.fetched
	aapt2 compile --dir app/res -o $(OUT)/resources.zip
	aapt2 link -I $(ANDROID) --manifest $< --java $(OUT)/generated -o $@ $(OUT)/resources.zip --debug-mode \
		--min-sdk-version $(MIN_SDK) --target-sdk-version $(TARGET_SDK) --version-code 1 --version-name $(VERSION)

$(OUT)/app.jar: $(call files,app/src) $(OUT)/resources.apk $(OUT)/layer.jar
	$(call compile,$@,app/src $(OUT)/generated,$(OUT)/core.jar:$(OUT)/layer.jar:$(LIBRARIES):$(ANDROID))

# ProGuard drops unused code and turns lambdas into classes. Android cannot run lambdas as javac writes them.
# proguard-base comes first, since proguard-core has a class of the same name that leaves lambdas as they are.
$(OUT)/shrunk.jar: $(OUT)/app.jar app/proguard.txt library/proguard.txt
	rm -f $@
	java $(QUICK) -cp '$(OUT)/tools/proguard-base.jar:$(OUT)/tools/*' proguard.ProGuard \
		@app/proguard.txt @library/proguard.txt \
		$$(printf -- '-injars %s(**.class,!META-INF/**) ' $(addprefix $(OUT)/,app.jar layer.jar core.jar) \
			$(OUT)/runtime/*.jar $(OUT)/library/gson.jar $(OUT)/library/tink-android.jar) \
		-libraryjars '$(ANDROID)(android/**.class)' \
		$$(printf -- '-libraryjars $(JDK)/jmods/%s.jmod(java**.class) ' java.base java.logging java.sql) -outjars $@

# Below level 26, dx refuses any lambda that is left.
$(OUT)/classes.dex: $(OUT)/shrunk.jar
	java $(QUICK) -cp $(OUT)/tools/dalvik-dx.jar com.android.dx.command.Main --dex --min-sdk-version=24 --output=$@ $<

$(KEYSTORE):
	mkdir -p $(@D)
	keytool -genkeypair -keystore $@ -storepass android -alias androiddebugkey -keyalg RSA -keysize 2048 \
		-validity 10000 -dname 'CN=Android Debug'

$(OUT)/nightrounds-sample.apk: $(OUT)/resources.apk $(OUT)/classes.dex $(KEYSTORE)
	cp $< $(OUT)/unaligned.apk
	cd $(OUT) && zip -q unaligned.apk classes.dex && cd runtime && zip -qrD ../unaligned.apk lib
	zipalign -f 4 $(OUT)/unaligned.apk $(OUT)/aligned.apk
	apksigner sign --ks $(KEYSTORE) --ks-pass pass:android --v4-signing-enabled false --out $@ $(OUT)/aligned.apk

include desktop/desktop.mk
