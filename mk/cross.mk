# Building for the other architecture, with clang and Debian's libraries for it.

ifneq ($(ARCH),$(NATIVE_ARCH))

# These run or inspect what they build with this machine's own tools.
NATIVE_GOALS := $(filter deb bundle portable image demo test test-all bench soak fuzz,$(MAKECMDGOALS))
ifneq ($(NATIVE_GOALS),)
$(error 'make $(NATIVE_GOALS)' cannot cross-compile; run it on an $(ARCH) machine)
endif

ifndef SYSROOT
SYSROOT := $(shell scripts/sysroot $(patsubst x86,amd64,$(ARCH)))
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

# The program that writes part of the manual must run here.
build/manual-commands: FORCE
	$(Q)$(MAKE) ARCH=$(NATIVE_ARCH) BUILD=build SYSROOT= $@

endif
