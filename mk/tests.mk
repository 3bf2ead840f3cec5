# Test programs, and the targets that run them. See docs/testing.md.

programs_in = $(patsubst %.c,$(BUILD)/%,$(wildcard $(1)))
UNIT_TESTS := $(call programs_in,tests/unit/test_*.c)
TEST_TOOLS := $(call programs_in,tests/bench/*.c tests/tools/*.c)
WORKLOADS := $(call programs_in,tests/workloads/*.c)
FUZZERS := $(call programs_in,tests/fuzz/fuzz_*.c)
SUPPORT_OBJECTS := $(call objects,$(wildcard tests/unit/support/*.c))
TEST_LDLIBS = -Wl,--start-group $(filter %.a,$^) -Wl,--end-group $(DAEMON_LDLIBS) $(CLI_LDLIBS) $(LDLIBS)
# Tests assert on the shape of a workload's stacks, so the user's flags do not apply.
WORKLOAD_CFLAGS = -std=gnu11 -D_GNU_SOURCE -I. -O1 -g -fno-omit-frame-pointer \
	-fno-optimize-sibling-calls -pthread $(filter-out -Wmissing-prototypes,$(WARNINGS))
FUZZ_SECONDS ?= 30
RUN_TESTS = BUILD=$(abspath $(BUILD)) scripts/run-tests

.PHONY: test-programs test-setup workloads test test-all bench soak fuzz run-fuzzers

$(BUILD)/libsupport.a: $(SUPPORT_OBJECTS) $(call remember,support,$$(SUPPORT_OBJECTS))
	$(call say,AR)
	$(Q)rm -f $@ && $(AR) rcs $@ $(filter %.o,$^)

$(UNIT_TESTS) $(TEST_TOOLS) $(FUZZERS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/libsupport.a $(ARCHIVES)
	$(call say,LINK)
	$(Q)$(CC) $(ALL_LDFLAGS) $(filter %.o,$^) $(TEST_LDLIBS) -lcmocka -o $@

$(UNIT_TESTS): $(call objects,tests/harness/cmocka_select.c)
$(UNIT_TESTS): private ALL_LDFLAGS += -Wl,--wrap=_cmocka_run_group_tests
$(FUZZERS): private ALL_LDFLAGS += -fsanitize=fuzzer

$(WORKLOADS): $(BUILD)/%: %.c
	$(call say,CC,$<)
	$(Q)mkdir -p $(BUILD)/obj/$(*D)
	$(Q)$(CC) $(WORKLOAD_CFLAGS) -MMD -MP -MF $(BUILD)/obj/$*.d $< $(WORKLOAD_LDLIBS) -lm -o $@

$(BUILD)/tests/workloads/join_cgroup: WORKLOAD_CFLAGS += -static

workloads: $(WORKLOADS)

test-programs: all workloads $(UNIT_TESTS) $(TEST_TOOLS) ## build all that the tests run

test-setup:
	$(Q)scripts/install-deps build test guest $(if $(filter 1,$(SANITIZE)),sanitize)
	$(Q)$(MAKE) $(PARALLEL) test-programs

test: test-setup ## run the tests (as root)
	$(Q)$(RUN_TESTS) $(ARGS)

test-all: test-setup arm64-programs ## run the tests with the wide matrices, and on both guest kernels (as root)
	$(Q)$(RUN_TESTS) --wide --both-kernels $(ARGS)

bench: test-setup ## measure profd beside its peers (as root)
	$(Q)$(RUN_TESTS) --suite bench $(ARGS)

soak: test-setup ## run the long tests (as root)
	$(Q)$(RUN_TESTS) --suite soak $(ARGS)

fuzz: ## run each fuzz target for FUZZ_SECONDS
	$(Q)scripts/install-deps build test sanitize
	$(Q)$(MAKE) $(PARALLEL) FUZZ=1 BUILD=build-fuzz run-fuzzers

# New inputs go to the first folder, so the seeds stay as they were committed.
run-fuzzers: $(patsubst $(BUILD)/tests/fuzz/fuzz_%,run-fuzzer-%,$(FUZZERS))
run-fuzzer-%: $(BUILD)/tests/fuzz/fuzz_% FORCE
	$(call say,FUZZ,$*)
	$(Q)mkdir -p $(BUILD)/corpus/$*
	$(Q)$< -max_total_time=$(FUZZ_SECONDS) -timeout=10 -artifact_prefix=$(BUILD)/$*- \
		$(BUILD)/corpus/$* $(wildcard tests/fuzz/corpus/$*) 2>$(BUILD)/$*.log || \
		{ tail -n 60 $(BUILD)/$*.log >&2; exit 1; }
