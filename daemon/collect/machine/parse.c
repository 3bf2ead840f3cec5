#include "daemon/collect/machine/parse.h"

#include "lib/text.h"

#define SECTOR_BYTES 512

static void add(struct machine_reading *reading, enum machine_field field, uint64_t value)
{
	reading->value[field] += value;
	reading->present |= FIELD_BIT(field);
}

/* Reads up to `count` numbers from one line, and returns how many it had. */
static size_t read_numbers(const char *text, uint64_t *numbers, size_t count)
{
	size_t found = 0;

	for (text += strspn(text, " "); found < count && *text >= '0' && *text <= '9';
	     text += strspn(text, " "))
		numbers[found++] = strtoull(text, (char **)&text, 10);
	return found;
}

static const char *next_line(const char *line)
{
	line = strchr(line, '\n');
	return line && line[1] ? line + 1 : NULL;
}

/* A line that starts with `prefix` adds the number after its first word to `field`. */
struct keyed_line {
	const char *prefix;
	enum machine_field field;
};

static void read_keyed_lines(const char *text, const struct keyed_line *keys, size_t count,
			     uint64_t scale, struct machine_reading *reading)
{
	for (const char *line = text; line; line = next_line(line)) {
		for (const struct keyed_line *key = keys; key < keys + count; key++) {
			uint64_t number;

			if (*line == *key->prefix && skip_prefix(line, key->prefix) &&
			    read_numbers(line + strcspn(line, " \n"), &number, 1))
				add(reading, key->field, number * scale);
		}
	}
}

void parse_cpu_times(const char *columns, struct machine_reading *reading)
{
	static const enum machine_field fields[] = { MACHINE_USER_NS,	 MACHINE_NICE_NS,
						     MACHINE_SYSTEM_NS,	 MACHINE_IDLE_NS,
						     MACHINE_IOWAIT_NS,	 MACHINE_IRQ_NS,
						     MACHINE_SOFTIRQ_NS, MACHINE_STEAL_NS };
	const uint64_t not_busy = FIELD_BIT(MACHINE_IDLE_NS) | FIELD_BIT(MACHINE_IOWAIT_NS) |
				  FIELD_BIT(MACHINE_STEAL_NS);
	uint64_t tick_ns = (uint64_t)(NS_PER_SEC / sysconf(_SC_CLK_TCK)), ticks[ARRAY_SIZE(fields)];
	size_t count = read_numbers(columns, ticks, ARRAY_SIZE(ticks));

	for (size_t i = 0; i < count; i++) {
		add(reading, fields[i], ticks[i] * tick_ns);
		if (!(not_busy & FIELD_BIT(fields[i])))
			add(reading, MACHINE_BUSY_NS, ticks[i] * tick_ns);
	}
}

void parse_stat(const char *text, struct machine_reading *reading)
{
	static const struct keyed_line keys[] = {
		{ "intr ", MACHINE_INTERRUPTS },
		{ "ctxt ", MACHINE_CONTEXT_SWITCHES },
		{ "processes ", MACHINE_FORKS },
		{ "softirq ", MACHINE_SOFTIRQS },
	};

	parse_cpu_times(skip_prefix(text, "cpu ") ?: "", reading);
	read_keyed_lines(text, keys, ARRAY_SIZE(keys), 1, reading);
}

void parse_vmstat(const char *text, struct machine_reading *reading)
{
	static const struct keyed_line keys[] = {
		{ "pswpin ", MACHINE_SWAP_IN_PAGES },
		{ "pswpout ", MACHINE_SWAP_OUT_PAGES },
		{ "pgmajfault ", MACHINE_MAJOR_FAULTS },
		/* Unlike pgscan_direct, these count reclaim for a cgroup's limit too. */
		{ "pgscan_anon ", MACHINE_SCANNED_PAGES },
		{ "pgscan_file ", MACHINE_SCANNED_PAGES },
		{ "allocstall_", MACHINE_DIRECT_RECLAIMS },
		{ "workingset_refault_", MACHINE_REFAULTED_PAGES },
		{ "oom_kill ", MACHINE_OOM_KILLS },
	};

	read_keyed_lines(text, keys, ARRAY_SIZE(keys), 1, reading);
}

static uint64_t less(uint64_t value, uint64_t part)
{
	return value - MIN(part, value);
}

void parse_meminfo(const char *text, struct machine_reading *reading)
{
	static const struct keyed_line keys[] = {
		{ "MemTotal:", MACHINE_MEMORY_TOTAL_BYTES },
		{ "MemFree:", MACHINE_FREE_BYTES },
		{ "MemAvailable:", MACHINE_MEMORY_AVAILABLE_BYTES },
		{ "Buffers:", MACHINE_CACHE_BYTES },
		{ "Cached:", MACHINE_CACHE_BYTES },
		{ "SwapTotal:", MACHINE_SWAP_TOTAL_BYTES },
		{ "Dirty:", MACHINE_DIRTY_BYTES },
		{ "Writeback:", MACHINE_DIRTY_BYTES },
		{ "AnonPages:", MACHINE_ANON_BYTES },
		{ "Mapped:", MACHINE_MAPPED_BYTES },
		{ "Shmem:", MACHINE_SHMEM_BYTES },
		{ "Slab:", MACHINE_SLAB_BYTES },
		{ "SUnreclaim:", MACHINE_UNRECLAIMABLE_SLAB_BYTES },
		/* Kernel stacks are part of VmallocUsed. */
		{ "PageTables:", MACHINE_KERNEL_BYTES },
		{ "SecPageTables:", MACHINE_KERNEL_BYTES },
		{ "VmallocUsed:", MACHINE_KERNEL_BYTES },
		{ "Percpu:", MACHINE_KERNEL_BYTES },
		{ "Zswap:", MACHINE_KERNEL_BYTES },
		{ "Hugetlb:", MACHINE_HUGETLB_BYTES },
	};
	uint64_t *value = reading->value;

	read_keyed_lines(text, keys, ARRAY_SIZE(keys), KIB, reading);
	if (!value[MACHINE_MEMORY_TOTAL_BYTES])
		return;
	value[MACHINE_CACHE_BYTES] = less(value[MACHINE_CACHE_BYTES], value[MACHINE_SHMEM_BYTES]);
	add(reading, MACHINE_MEMORY_PEAK_BYTES,
	    less(value[MACHINE_MEMORY_TOTAL_BYTES], value[MACHINE_MEMORY_AVAILABLE_BYTES]));
	add(reading, MACHINE_SWAP_USED_BYTES,
	    less(value[MACHINE_SWAP_TOTAL_BYTES], number_after(text, "\nSwapFree:") * KIB));
}

void parse_pressure(const char *text, enum machine_field some, enum machine_field full,
		    struct machine_reading *reading)
{
	const char *second = strstr(text, "\nfull ");

	if (skip_prefix(text, "some "))
		add(reading, some, number_after(text, "total=") * NS_PER_US);
	if (second && full != MACHINE_FIELD_COUNT)
		add(reading, full, number_after(second, "total=") * NS_PER_US);
}

/* A line of names, such as "Tcp: InSegs OutSegs", is followed by one of values. */
static const char *value_named(const char *names, const char *values, const char *name)
{
	for (size_t length; (length = strcspn(names, " \n")) && names[length] == ' ';) {
		names += length + 1;
		values += strcspn(values, " \n");
		if (*values++ != ' ')
			return "";
		if (skip_prefix(names, name) && strchr(" \n", names[strlen(name)]))
			return values;
	}
	return "";
}

void parse_snmp(const char *text, struct machine_reading *reading)
{
	static const struct {
		const char *protocol, *name;
		enum machine_field field;
	} keys[] = {
		{ "Tcp: ", "OutSegs", MACHINE_TCP_SENT_SEGMENTS },
		{ "Tcp: ", "RetransSegs", MACHINE_TCP_RETRANSMITS },
		{ "Udp: ", "InErrors", MACHINE_UDP_DROPS },
		{ "TcpExt: ", "TCPTimeouts", MACHINE_TCP_TIMEOUTS },
		{ "TcpExt: ", "ListenDrops", MACHINE_TCP_LISTEN_DROPS },
	};

	for (const char *names = text, *values; names && (values = next_line(names));
	     names = next_line(values)) {
		for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
			uint64_t number;

			if (skip_prefix(names, keys[i].protocol) &&
			    read_numbers(value_named(names, values, keys[i].name), &number, 1))
				add(reading, keys[i].field, number);
		}
	}
}

/* Takes the word at `text`, and returns what follows; NULL if it is empty or too long. */
static const char *read_name(const char *text, const char *ends, struct device_reading *device)
{
	size_t length = strcspn(text += strspn(text, " "), ends);

	if (!length || length >= sizeof(device->name))
		return NULL;
	*device = (struct device_reading){ 0 };
	memcpy(device->name, text, length);
	return text + length;
}

bool parse_disk(const char *line, struct device_reading *ret)
{
	const char *rest = read_name(line + strspn(line, " 0123456789"), " \n", ret);
	uint64_t column[10];

	if (!rest || read_numbers(rest, column, ARRAY_SIZE(column)) < ARRAY_SIZE(column))
		return false;
	ret->value[DISK_READS] = column[0];
	ret->value[DISK_READ_BYTES] = column[2] * SECTOR_BYTES;
	ret->value[DISK_READ_NS] = column[3] * NS_PER_MS;
	ret->value[DISK_WRITES] = column[4];
	ret->value[DISK_WRITTEN_BYTES] = column[6] * SECTOR_BYTES;
	ret->value[DISK_WRITE_NS] = column[7] * NS_PER_MS;
	ret->value[DISK_BUSY_NS] = column[9] * NS_PER_MS;
	return true;
}

bool parse_interface(const char *line, struct device_reading *ret)
{
	const char *rest = read_name(line, ":\n", ret);
	uint64_t column[12];

	if (!rest || *rest != ':' ||
	    read_numbers(rest + 1, column, ARRAY_SIZE(column)) < ARRAY_SIZE(column))
		return false;
	ret->value[INTERFACE_RECEIVED_BYTES] = column[0];
	ret->value[INTERFACE_RECEIVED_PACKETS] = column[1];
	ret->value[INTERFACE_RECEIVE_DROPS] = column[3];
	ret->value[INTERFACE_SENT_BYTES] = column[8];
	ret->value[INTERFACE_SENT_PACKETS] = column[9];
	ret->value[INTERFACE_SEND_DROPS] = column[11];
	ret->value[INTERFACE_ERRORS] = column[2] + column[10];
	return true;
}
