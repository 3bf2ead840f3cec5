# What the arm64 guest runs.

ARM64_WORKLOADS := blocked events family grower waiter stack_shapes_signed stack_shapes_bare

.PHONY: arm64-programs
arm64-programs: ## cross-compile what the arm64 guest runs
	$(Q)scripts/install-deps build cross arm64
	$(Q)$(MAKE) $(PARALLEL) ARCH=arm64 BUILD=build-arm64 SANITIZE= \
		$(addprefix build-arm64/,profd profctl $(ARM64_WORKLOADS:%=tests/workloads/%))

# Neither keeps frame pointers, both sign their return addresses, and the second is not described.
ARM64_SHAPES := $(addprefix $(BUILD)/tests/workloads/stack_shapes_,signed bare)
$(ARM64_SHAPES): tests/workloads/stack_shapes.c
	$(call say,CC)
	$(Q)$(CC) -fuse-ld=lld -mbranch-protection=standard $(filter-out -fstack-clash%,$(SHAPE_FLAGS)) \
		$(if $(filter %_bare,$@),-fno-asynchronous-unwind-tables -fno-unwind-tables) $< -o $@
