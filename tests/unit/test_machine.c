/* Reading the kernel's tables, its mounts and its log. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>

#include "daemon/collect/machine/devices.h"
#include "daemon/collect/machine/filesystems.h"
#include "daemon/collect/machine/processors.h"
#include "daemon/collect/machine_events/kernel_log.h"
#include "tests/unit/support/files.h"

static void memory_is_divided_into_parts_that_do_not_overlap(void **unused)
{
	struct machine_reading reading = { 0 };

	parse_meminfo(
		"MemTotal: 1000 kB\nMemFree: 100 kB\nMemAvailable: 400 kB\nBuffers: 10 kB\nCached: 300 kB\n"
		"SwapCached: 7 kB\nSwapTotal: 50 kB\nSwapFree: 20 kB\nShmem: 60 kB\nShmemHugePages: 9 kB\n",
		&reading);
	assert_int_equal(reading.value[MACHINE_CACHE_BYTES], 250 * KIB);
	assert_int_equal(reading.value[MACHINE_SHMEM_BYTES], 60 * KIB);
	assert_int_equal(reading.value[MACHINE_MEMORY_PEAK_BYTES], 600 * KIB);
	assert_int_equal(reading.value[MACHINE_SWAP_USED_BYTES], 30 * KIB);
	assert_false(reading.present & FIELD_BIT(MACHINE_HUGETLB_BYTES));
}

static void network_counters_are_found_by_their_names(void **unused)
{
	struct machine_reading reading = { 0 };

	parse_snmp(
		"Ip: InErrors\nIp: 5\nTcp: MaxConn OutSegsX OutSegs RetransSegs\nTcp: -1 2 30 4\n"
		"Udp: InErrors\nUdp: 6\nUdpLite: InErrors\nUdpLite: 70\n",
		&reading);
	assert_int_equal(reading.value[MACHINE_TCP_SENT_SEGMENTS], 30);
	assert_int_equal(reading.value[MACHINE_TCP_RETRANSMITS], 4);
	assert_int_equal(reading.value[MACHINE_UDP_DROPS], 6);
}

static void a_disk_gains_across_a_wrap_and_a_replacement_but_partitions_do_not_count(void **unused)
{
	const struct test_path block = test_path("/block");
	__cleanup(device_table_free) struct device_table table = { DEVICE_DISK, block.text,
								   .most_rows = 8 };
	__cleanup(interval_freep) struct interval *it = interval_new();
	const struct device *rows;

	plant_file(test_path("/block/sda/size"), "1");
	plant_file(test_path("/block/dm-0/dm/name"), "vg-root\n");
	plant_file(test_path("/block/idle/size"), "1");
	device_table_update(
		&table,
		"   8 0 sda 10 0 80 4294967290 0 0 0 0 0 5 0\n   8 1 sda1 1 0 8 1 0 0 0 0 0 5 0\n"
		" 254 0 dm-0 90 0 900 9 0 0 0 0 0 9 0\n   7 0 idle 1 0 8 1 0 0 0 0 0 1 0\n",
		NULL);
	device_table_update(
		&table,
		"   8 0 sda 12 0 96 4 0 0 0 0 0 8 0\n   8 1 sda1 3 0 24 2 0 0 0 0 0 8 0\n"
		" 254 0 dm-0 3 0 24 1 0 0 0 0 0 1 0\n   7 0 idle 1 0 8 1 0 0 0 0 0 1 0\n",
		it);
	rows = it->devices[DEVICE_DISK].items;
	assert_int_equal(it->devices[DEVICE_DISK].count, 2);
	assert_int_equal(rows[0].value[DISK_READ_BYTES], 16 * 512);
	assert_int_equal(rows[0].value[DISK_READ_NS], 10 * NS_PER_MS);
	assert_int_equal(rows[1].value[DISK_READS], 3);
	assert_string_equal(dict_string(it->dict, rows[1].detail), "vg-root");
}

static void interfaces_past_the_limit_are_summed(void **unused)
{
	__cleanup(device_table_free) struct device_table table = { DEVICE_INTERFACE,
								   .most_rows = 2 };
	__cleanup(interval_freep) struct interval *it = interval_new();
	const struct device *rows;

#define LINE(name, bytes) " " name ":" #bytes " 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n"
	device_table_update(&table, "Inter-|\n" LINE("a", 0) LINE("b", 0) LINE("c", 0), NULL);
	device_table_update(&table, LINE("a", 1) LINE("b", 70) LINE("renamed", 9999) LINE("c", 2),
			    it);
	rows = it->devices[DEVICE_INTERFACE].items;
	assert_int_equal(it->devices[DEVICE_INTERFACE].count, 2);
	assert_string_equal(dict_string(it->dict, rows[0].name), "b");
	assert_string_equal(dict_string(it->dict, rows[1].name), "[other]");
	assert_int_equal(rows[1].value[INTERFACE_RECEIVED_BYTES], 3);
}

static void no_mount_that_can_hang_is_asked_and_each_file_system_only_once(void **unused)
{
	char text[] = "1 0 8:1 /usr /usr ro - ext4 /dev/sda1 rw\n"
		      "2 0 8:1 / / ro - ext4 /dev/sda1 rw\n"
		      "3 2 0:40 / /nfs rw - nfs4 server:/ rw\n"
		      "4 3 8:2 / /nfs/local rw - ext4 /dev/sda2 rw\n"
		      "5 2 8:3 / /nfs\\040not rw - xfs /dev/sda3 rw\n"
		      "6 2 8:4 / /windows rw - fuseblk /dev/sda4 rw\n"
		      "7 2 7:0 / /snap ro - squashfs /dev/loop0 ro\n"
		      "8 2 8:5 / /covered rw - ext4 /dev/sda5 rw\n"
		      "9 8 0:41 / /covered rw - fuse.sshfs host: rw\n";
	__cleanup(mountinfo_close) struct mountinfo mounts = { .file = fmemopen(text, strlen(text),
										"r") };
	__cleanup(filesystems_free) struct filesystems found = { 0 };

	assert_int_equal(filesystems_list(&found, &mounts), 0);
	assert_int_equal(found.list.count, 2);
	assert_string_equal(found.list.items[0].point, "/");
	assert_string_equal(found.list.items[1].point, "/nfs not");
}

static void throttles_count_from_the_start_and_not_when_a_cpu_comes_online(void **unused)
{
	const struct test_path dir = test_path("/cpu");
	struct processors processors = { .dir = dir.text };

	plant_file(test_path("/cpu/cpu0/cpufreq/scaling_cur_freq"), "1000000\n");
	plant_file(test_path("/cpu/cpu1/cpufreq/scaling_cur_freq"), "3000000\n");
	plant_file(test_path("/cpu/cpu0/thermal_throttle/core_throttle_count"), "100\n");
	processors_read(&processors, 2);
	plant_file(test_path("/cpu/cpu0/thermal_throttle/core_throttle_count"), "103\n");
	processors_read(&processors, 2);
	plant_file(test_path("/cpu/cpu1/thermal_throttle/core_throttle_count"), "500\n");
	processors_read(&processors, 2);
	assert_int_equal(processors.hertz, 2000000000);
	assert_int_equal(processors.throttles, 3);
}

static void the_log_gives_reports_with_their_lines_and_no_forged_ones(void **unused)
{
	static const char *const records[] = {
		"6,1,1000000,-;BUG: x[12]: segfault at 0\n", /* A program named "BUG: x". */
		"4,1,1000000,-;BUG: x invoked oom-killer: gfp_mask=0xcc0\n",
		"11,2,1000001,-;BUG: written by a program\n",
		"3,3,2000000,-;INFO: task a:1 blocked b:77 blocked for more than 120 seconds.\n",
		"6,4,2000100,-;Call Trace:\n SUBSYSTEM=x\n",
		"6,5,4000000,-;eth0: link up\n",
		"3,6,5000000,-;I/O error, dev sda, sector 8 op 0x0\n",
		"3,7,6000000,-;I/O error, dev sda, sector 16 op 0x0\n",
	};
	__cleanup(interval_freep) struct interval *it = interval_new();
	struct kernel_log log = { 0 };
	const struct event *events;

	it->end_ns = 10 * NS_PER_SEC;
	for (size_t i = 0; i < ARRAY_SIZE(records); i++)
		assert_int_equal(kernel_log_add(&log, records[i], 0, it), 0);
	events = it->events.items;
	assert_int_equal(it->events.count, 2);
	assert_string_equal(dict_label(it->dict, events[0].labels, LABEL_COMM), "a:1 blocked b");
	assert_string_equal(dict_label(it->dict, events[0].labels, LABEL_PID), "77");
	assert_int_equal(events[0].duration_ns, 120 * NS_PER_SEC);
	assert_string_equal(dict_string(it->dict, events[1].detail), "an I/O error");
	assert_int_equal(events[1].count, 2);
	assert_int_equal(it->kernel_log.count, 3);
	assert_string_equal(dict_string(it->dict, it->kernel_log.items[1].text), "Call Trace:");
	assert_int_equal(it->kernel_log.items[1].time_ns, events[0].time_ns);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(memory_is_divided_into_parts_that_do_not_overlap),
		cmocka_unit_test(network_counters_are_found_by_their_names),
		cmocka_unit_test(
			a_disk_gains_across_a_wrap_and_a_replacement_but_partitions_do_not_count),
		cmocka_unit_test(interfaces_past_the_limit_are_summed),
		cmocka_unit_test(no_mount_that_can_hang_is_asked_and_each_file_system_only_once),
		cmocka_unit_test(throttles_count_from_the_start_and_not_when_a_cpu_comes_online),
		cmocka_unit_test(the_log_gives_reports_with_their_lines_and_no_forged_ones),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
