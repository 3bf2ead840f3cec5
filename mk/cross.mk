# Building for the other architecture, with clang and Debian's libraries for it.

DEBIAN_ARCH := $(patsubst x86,amd64,$(ARCH))
CROSS := $(filter-out $(NATIVE_ARCH),$(ARCH))

ifneq ($(CROSS),)

# These run what they build.
NATIVE_GOALS := $(filter demo test test-all bench soak fuzz,$(MAKECMDGOALS))
ifneq ($(NATIVE_GOALS),)
$(error 'make $(NATIVE_GOALS)' cannot cross-compile; run it on an $(ARCH) machine)
endif

ifndef SYSROOT
SYSROOT := $(shell SUITE=$(SUITE) scripts/sysroot $(DEBIAN_ARCH))
endif
ifeq ($(SYSROOT),)
$(error there are no libraries for $(ARCH); SYSROOT=DIR names a folder that has them)
endif

override CC += --target=$(MACHINE)-linux-gnu --sysroot=$(SYSROOT)
AR := llvm-ar
LIB_INCLUDES :=
BPF_CFLAGS += --sysroot=$(SYSROOT)
ALL_LDFLAGS += -fuse-ld=lld
WORKLOAD_LDLIBS += -fuse-ld=lld

# The program that writes part of the manual must run here, and the flags are the other machine's.
$(BUILD)/native/manual-commands: FORCE
	$(Q)$(MAKE) ARCH=$(NATIVE_ARCH) BUILD=$(@D) SYSROOT= CFLAGS=-O0 CPPFLAGS= LDFLAGS= FORTIFY= $@

endif
