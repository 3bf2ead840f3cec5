# The programs whose stacks the unwinder is tested on: built as distributions build, and otherwise.

SHAPES := $(BUILD)/tests/workloads/stack_shapes
SHAPE_FLAGS := -D_GNU_SOURCE -O2 -fomit-frame-pointer -fstack-clash-protection -pthread -Wl,-z,lazy
SHAPE_BUILDS := $(addprefix $(SHAPES)_,gcc lld debug_frame)

$(SHAPES)_gcc: SHAPE_CC = gcc -fno-ipa-icf
$(SHAPES)_lld: SHAPE_CC = $(CLANG) -fuse-ld=lld
$(SHAPES)_debug_frame: SHAPE_CC = gcc -fno-ipa-icf -g -gz -fno-asynchronous-unwind-tables
$(SHAPE_BUILDS): tests/workloads/stack_shapes.c
	$(call say,CC)
	$(Q)$(SHAPE_CC) $(SHAPE_FLAGS) $< -o $@

$(BUILD)/tests/workloads/stack_32: tests/workloads/stack_32.S
	$(call say,CC,$<)
	$(Q)$(CLANG) -m32 -nostdlib -static $< -o $@

$(BUILD)/tests/workloads/stack_go: tests/workloads/stack_go.go
	$(call say,GO,$<)
	$(Q)GOCACHE=$(abspath $(BUILD))/go-cache CGO_ENABLED=0 go build -ldflags='-s -w' -o $@ $<

# Programs with code that no unwind information describes.
NATIVE := $(BUILD)/tests/workloads/stack_native
NATIVE_BUILDS := $(addprefix $(NATIVE)_,musl musl_static huge)
UNDESCRIBED := tests/workloads/undescribed

$(NATIVE)_musl: NATIVE_CC = musl-gcc
$(NATIVE)_musl_static: NATIVE_CC = musl-gcc -static -fno-asynchronous-unwind-tables
$(NATIVE)_huge: NATIVE_CC = gcc -DMOVED_TEXT -no-pie
$(NATIVE_BUILDS): tests/workloads/stack_native.c
	$(call say,CC)
	$(Q)$(NATIVE_CC) -O2 -D_GNU_SOURCE -fno-ipa-icf -pthread $< -o $@

$(BUILD)/tests/workloads/stack_gmp: $(UNDESCRIBED)/multiply.c
	$(call say,CC,$<)
	$(Q)gcc -O2 $< -lgmp -o $@

$(BUILD)/tests/workloads/stack_boost: $(UNDESCRIBED)/boost_fiber.cpp
	$(call say,CXX,$<)
	$(Q)g++ -O2 $< -lboost_context -o $@

$(BUILD)/tests/workloads/stack_nasm: $(UNDESCRIBED)/kernel_caller.c $(UNDESCRIBED)/kernel.asm
	$(call say,CC,$<)
	$(Q)nasm -felf64 $(word 2,$^) -o $@.o && gcc -O2 -fno-omit-frame-pointer $< $@.o -o $@

workloads: $(NATIVE_BUILDS) $(addprefix $(BUILD)/tests/workloads/,stack_gmp stack_boost stack_nasm)
workloads: $(SHAPE_BUILDS) $(addprefix $(BUILD)/tests/workloads/,stack_32 stack_go)
