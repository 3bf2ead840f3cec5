# Builds profd and profctl. `make help` lists the targets and the variables.
#
# Sources are found by wildcard, so a new file needs no change here. Every mk/*.mk is
# included last and may add rules, or append to `all`, `install` and `uninstall`.

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.DEFAULT_GOAL := all

VERSION := $(file <VERSION)
NATIVE_ARCH := $(patsubst x86_64,x86,$(patsubst aarch64,arm64,$(shell uname -m)))
ARCH ?= $(NATIVE_ARCH)
MACHINE := $(patsubst x86,x86_64,$(patsubst arm64,aarch64,$(ARCH)))
ifeq ($(wildcard include/arch/$(ARCH)/arch.h),)
$(error ARCH is '$(ARCH)', but profd runs only on x86 and arm64)
endif
BUILD ?= build$(if $(filter 1,$(FUZZ)),-fuzz,$(if $(filter 1,$(SANITIZE)),-asan))$(addprefix -,$(filter-out $(NATIVE_ARCH),$(ARCH)))

ifeq ($(origin CC),default)
CC := clang
endif
CLANG ?= clang
# On Ubuntu the command on PATH is a script that works only with the running kernel's own package.
BPFTOOL ?= $(or $(lastword $(wildcard /usr/lib/linux-tools/*/bpftool)),$(shell command -v bpftool),/usr/sbin/bpftool)
LLVM_STRIP ?= llvm-strip
PKG_CONFIG ?= pkg-config
CCACHE ?= $(shell command -v ccache)
CCACHE := $(CCACHE)

ifeq ($(V),1)
Q :=
say = @mkdir -p $(@D)
else
Q := @
say = @mkdir -p $(@D) && printf '  %-7s %s\n' $(1) $(or $(2),$@)
endif

# Targets that install packages first compile in a second make, which sees them.
JOBS ?= $(shell nproc)
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

# $(call find,DIRS,PATTERN): the matching files at any depth.
find = $(sort $(foreach f,$(wildcard $(addsuffix /*,$(1))),$(call find,$(f),$(2)) $(filter $(2),$(f))))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
# $(call sources,DIR): its C files, less those in another architecture's arch/ folder.
sources = $(foreach f,$(call find,$(1),%.c),$(if $(findstring /arch/,$(subst /arch/$(ARCH)/,,$(f))),,$(f)))

# Flags

# Instrumented code takes long to optimize, and gains little.
CFLAGS ?= $(if $(filter 1,$(SANITIZE) $(FUZZ)),-O1,-O2) -g
WARNINGS := -Wall -Wextra -Wshadow -Wmissing-prototypes -Wstrict-prototypes -Wformat=2 \
	-Wno-unused-parameter $(if $(filter 1,$(WERROR)),-Werror)
LIB_INCLUDES := $(patsubst -I%,-isystem %,$(shell \
	$(PKG_CONFIG) --cflags-only-I capstone 2>/dev/null))

ifeq ($(FUZZ),1)
INSTRUMENT := -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
else ifeq ($(SANITIZE),1)
INSTRUMENT := -fsanitize=address,undefined -fno-sanitize-recover=all
else
# Fortified calls hide accesses from the sanitizers.
FORTIFY := $(if $(findstring _FORTIFY_SOURCE,$(CPPFLAGS) $(CFLAGS)),,-D_FORTIFY_SOURCE=2)
endif

ARCH_CFLAGS_x86 := -fstack-clash-protection
# Plain char is unsigned on arm64, and both must hash, sort and store a name alike.
ARCH_CFLAGS_arm64 := -mbranch-protection=standard -fsigned-char

ALL_CPPFLAGS = -D_GNU_SOURCE $(FORTIFY) -I. -isystem $(BUILD) $(LIB_INCLUDES) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -pthread $(WARNINGS) -fPIE -fstack-protector-strong \
	$(ARCH_CFLAGS_$(ARCH)) -fno-omit-frame-pointer -ffunction-sections -fdata-sections \
	$(INSTRUMENT) $(CFLAGS)
ALL_LDFLAGS = -pie -pthread -Wl,--as-needed,--gc-sections,--build-id \
	-Wl,-z,relro,-z,now,-z,noexecstack $(INSTRUMENT) $(LDFLAGS)

# BPF_PROG() and its like define global functions that have no prototype.
BPF_CFLAGS = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -gno-column-info -D__TARGET_ARCH_$(ARCH) -I. \
	-idirafter $(SYSROOT)/usr/include/$(MACHINE)-linux-gnu -fdebug-prefix-map=$(CURDIR)=. \
	$(filter-out -Wmissing-prototypes,$(WARNINGS))

# capstone, libcurl, libdebuginfod and libmicrohttpd are opened when needed, which keeps starts quick.
DAEMON_LDLIBS := -lbpf -ldw -lelf -lsystemd -lsqlite3 -lzstd -lz -llzma -ljansson -linih \
	-liberty -lseccomp -lresolv -lm
CLI_LDLIBS := -ljansson -lz -lncursesw -ltinfo -lsystemd -lunistring -lresolv -lm

# Sources

# bpf/NAME/NAME.bpf.c becomes skel/NAME.skel.h.
BPF_SOURCES := $(wildcard bpf/*/*.bpf.c)
SKELETONS := $(patsubst %.bpf.c,$(BUILD)/skel/%.skel.h,$(notdir $(BPF_SOURCES)))
LIB_OBJECTS := $(call objects,$(call sources,lib))
DAEMON_OBJECTS := $(call objects,$(filter-out daemon/main.c,$(call sources,daemon)))
CLI_OBJECTS := $(call objects,$(filter-out cli/main.c,$(call sources,cli)))
PROGRAMS := $(if $(wildcard daemon/main.c),$(BUILD)/profd) $(if $(wildcard cli/main.c),$(BUILD)/profctl)
ARCHIVES := $(BUILD)/libdaemon.a $(BUILD)/libcli.a $(BUILD)/libcommon.a

# $(call remember,NAME,TEXT): a file that changes when TEXT does, for targets to depend on.
remember = $(BUILD)/stamps/$(1)$(eval remembered.$(1) = $(2))
.PRECIOUS: $(BUILD)/stamps/%
$(BUILD)/stamps/%: FORCE
	@mkdir -p $(@D) && text='$(subst ','\'',$(remembered.$*))' && \
		{ [ -f $@ ] && [ "$$text" = "$$(cat $@)" ] || printf '%s\n' "$$text" >$@; }

FLAGS_STAMP := $(call remember,flags,$$(CC) $$(ALL_CPPFLAGS) $$(ALL_CFLAGS) $$(ALL_LDFLAGS) \
	$$(BPF_CFLAGS))
OBJECTS_STAMP := $(call remember,objects,$$(LIB_OBJECTS) $$(DAEMON_OBJECTS) $$(CLI_OBJECTS))

# Rules

.PHONY: all clean deps demo help FORCE

all: $(PROGRAMS) $(ARCHIVES) $(SKELETONS) ## build profd and profctl

$(BUILD)/version.h: VERSION
	$(call say,GEN)
	$(Q)printf '#pragma once\n#define PROFD_VERSION "%s"\n' $(VERSION) >$@

vpath %.bpf.c $(dir $(BPF_SOURCES))
$(BUILD)/bpf/%.bpf.o: %.bpf.c $(FLAGS_STAMP)
	$(call say,BPF)
	$(Q)$(CCACHE) $(CLANG) $(BPF_CFLAGS) -MD -MP -c $< -o $@
	$(Q)$(LLVM_STRIP) --strip-debug $@

$(SKELETONS): $(BUILD)/skel/%.skel.h: $(BUILD)/bpf/%.bpf.o
	$(call say,SKEL)
	$(Q)$(BPFTOOL) gen skeleton $< name $*_bpf >$@

$(filter $(BUILD)/obj/daemon/collect/%,$(DAEMON_OBJECTS)): | $(SKELETONS)

# -MD, not -MMD: generated headers count as system headers. The compiler does not report
# the files that EMBED() pulls in, and ccache does not see them change.
$(BUILD)/obj/%.o: %.c $(FLAGS_STAMP) | $(BUILD)/version.h
	$(call say,CC,$<)
	$(Q)embedded=$$(sed -nzE 's/\n/ /g; s/\bEMBED\(\s*\w+,\s*"([^"]+)"\s*\)/\n@\1\n/gp' $< | \
		tr -d '\0' | sed -n 's/^@//p'); \
	$$([ -n "$$embedded" ] || echo $(CCACHE)) \
		$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MD -MP -c $< -o $@ && \
	for file in $$embedded; do printf '%s: %s\n%s:\n' $@ $$file $$file; done >>$(@:.o=.d)

$(BUILD)/libcommon.a: $(LIB_OBJECTS)
$(BUILD)/libdaemon.a: $(DAEMON_OBJECTS)
$(BUILD)/libcli.a: $(CLI_OBJECTS)
$(ARCHIVES): $(OBJECTS_STAMP)
	$(call say,AR)
	$(Q)rm -f $@ && $(AR) rcs $@ $(filter %.o,$^)

$(BUILD)/profd: $(call objects,daemon/main.c) $(DAEMON_OBJECTS) $(LIB_OBJECTS) $(OBJECTS_STAMP)
	$(call say,LINK)
	$(Q)$(CC) $(ALL_LDFLAGS) $(filter %.o,$^) $(DAEMON_LDLIBS) $(LDLIBS) -o $@

$(BUILD)/profctl: $(call objects,cli/main.c) $(CLI_OBJECTS) $(LIB_OBJECTS) $(OBJECTS_STAMP)
	$(call say,LINK)
	$(Q)$(CC) $(ALL_LDFLAGS) $(filter %.o,$^) $(CLI_LDLIBS) $(LDLIBS) -o $@

deps: ## install every Debian package that building, testing and linting need
	$(Q)scripts/install-deps build demo test guest lint sanitize

demo: ## profile a real load with a temporary daemon (as root)
	$(Q)scripts/install-deps build demo
	$(Q)$(MAKE) $(PARALLEL) all
	$(Q)BUILD=$(abspath $(BUILD)) scripts/demo

clean: ## remove what was built
	$(Q)rm -rf $(sort $(BUILD) build build-asan build-fuzz build-arm64 build-x86)

help: ## show this
	@sed -nE 's/^([a-z-]+):.* ## (.*)/\1\t\2/p' Makefile mk/*.mk | \
		awk -F'\t' '{ printf "  %-15s %s\n", $$1, $$2 }'
	@printf '\nVariables:\n'
	@printf '  %-15s %s\n' V=1 'show commands' WERROR=1 'make warnings errors' \
		SANITIZE=1 'build with ASan and UBSan, into build-asan' BUILD=DIR 'build there' \
		ARCH=arm64 'cross-compile, into build-arm64' \
		'PREFIX, DESTDIR' 'where to install' ARGS=... 'pytest arguments for test, bench, soak' \
		FILES=... 'what lint and format look at' FUZZ_SECONDS=N 'time for each fuzz target'

include $(sort $(wildcard mk/*.mk))
-include $(call find,$(BUILD)/obj $(BUILD)/bpf,%.d)
