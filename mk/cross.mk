# Building for the other architecture, with clang and Debian's libraries for it.

ifneq ($(ARCH),$(NATIVE_ARCH))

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
