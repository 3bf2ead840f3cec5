# Workloads for the tests of waits.

# No function of its C library has a name.
$(BUILD)/tests/workloads/used_conditions: WORKLOAD_CFLAGS += -static -s
