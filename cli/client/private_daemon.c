/*
 * Starts and ends the private daemon. It is handed a listening socket, as under systemd, so there
 * is no waiting for it to be ready. The socket's name is removed at once, so nobody else can
 * connect and nothing is left behind, however this process ends.
 */
#include "cli/client/private_daemon.h"

#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "lib/log.h"
#include "lib/varlink.h"

#define NOBODY 65534
#define LISTEN_FD 3

struct private_daemon {
	pid_t pid;
	int socket_path_fd; /* O_PATH: the only way left to the socket. */
	int log_fd;
};

/* All that the child needs, made ready before the fork. */
struct launch {
	char program[PATH_MAX], file[PATH_MAX];
	int listen_fd, log_fd;
	pid_t parent;
};

static bool has_program(const char *directory, size_t length, const char *below, char *path)
{
	return directory[0] == '/' &&
	       snprintf(path, PATH_MAX, "%.*s%s/profd", (int)length, directory, below) < PATH_MAX &&
	       access(path, X_OK) == 0;
}

static int find_program(char *path, struct error *error)
{
	/* An ordinary user's PATH has no sbin. */
	const char *lists[] = { getenv("PATH"), "/usr/local/sbin:/usr/sbin" };
	char self[PATH_MAX] = "";

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) > 0) {
		const char *directory = dirname(self);

		if (has_program(directory, strlen(directory), "", path) ||
		    has_program(directory, strlen(directory), "/../sbin", path))
			return 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		for (const char *at = lists[i], *end; at && *at; at = end + !!*end) {
			end = strchrnul(at, ':');
			if (has_program(at, (size_t)(end - at), "", path))
				return 0;
		}
	return error_set(error, -ENOENT,
			 "--file needs the program profd, which is not beside profctl or on PATH");
}

static int listen_in(const char *parent, int listen_fd)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	char directory[sizeof(address.sun_path) - sizeof("/s")];
	int fd = -1;

	if (snprintf(directory, sizeof(directory), "%s/profctl-XXXXXX", parent) >=
	    (int)sizeof(directory))
		return -ENAMETOOLONG;
	if (!mkdtemp(directory))
		return -errno;
	snprintf(address.sun_path, sizeof(address.sun_path), "%s/s", directory);
	if (bind(listen_fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
	    listen(listen_fd, SOMAXCONN) == 0)
		fd = open(address.sun_path, O_PATH | O_CLOEXEC);
	if (fd < 0)
		fd = -errno;
	unlink(address.sun_path);
	rmdir(directory);
	return fd;
}

/* Returns an O_PATH descriptor of the socket. */
static int bind_socket(int listen_fd, struct error *error)
{
	const char *directories[] = { getenv("TMPDIR"), getenv("XDG_RUNTIME_DIR"), "/tmp",
				      "/dev/shm" };
	int r = -ENOENT;

	for (size_t i = 0; i < ARRAY_SIZE(directories) && r < 0; i++)
		if (directories[i] && *directories[i])
			r = listen_in(directories[i], listen_fd);
	if (r < 0)
		return error_set(
			error, -EIO,
			"cannot make a socket for --file: %s; set TMPDIR to a writable directory",
			strerror(-r));
	return r;
}

static bool nobody_can_read(const struct launch *launch)
{
	struct stat status;
	bool can;

	if (seteuid(NOBODY) < 0)
		return false;
	can = faccessat(AT_FDCWD, launch->file, R_OK, AT_EACCESS) == 0 &&
	      faccessat(AT_FDCWD, launch->program, X_OK, AT_EACCESS) == 0 &&
	      stat(launch->file, &status) == 0 && S_ISREG(status.st_mode);
	return seteuid(0) == 0 && can;
}

/*
 * The file is untrusted, so root reads it as nobody, who gets the capability to read files only if
 * that is needed. A root that is too confined to do this, as in a container, keeps its id alone.
 */
static int give_up_root(const struct launch *launch)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = { 0 };
	uint32_t needed = 0;
	bool able;

	if (syscall(SYS_capget, &header, data) < 0)
		return -1;
	able = prctl(PR_SET_SECUREBITS, SECBIT_NOROOT) == 0 && setgroups(0, NULL) == 0 &&
	       setresgid(NOBODY, NOBODY, NOBODY) == 0;
	if (able && !nobody_can_read(launch))
		needed = 1U << CAP_DAC_READ_SEARCH;
	/* Without NO_SETUID_FIXUP, access() would ignore the capability. */
	able = able && (data[0].permitted & needed) == needed &&
	       prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NO_SETUID_FIXUP) == 0 &&
	       setresuid(NOBODY, NOBODY, NOBODY) == 0;
	memset(data, 0, sizeof(data));
	data[0].permitted = data[0].effective = data[0].inheritable = able ? needed : 0;
	if (syscall(SYS_capset, &header, data) < 0)
		return -1;
	return able && needed
		       ? prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_DAC_READ_SEARCH, 0, 0)
		       : 0;
}

static _Noreturn void become_daemon(struct launch *launch)
{
	char *const arguments[] = { "profd", "--no-collect", "--state-dir", launch->file, NULL };
	int listen_fd = fcntl(launch->listen_fd, F_DUPFD_CLOEXEC, LISTEN_FD + 1);
	char pid[16];

	/* A session of its own keeps the terminal's signals from it. */
	setsid();
	snprintf(pid, sizeof(pid), "%d", getpid());
	setenv("LISTEN_PID", pid, true);
	setenv("LISTEN_FDS", "1", true);
	unsetenv("LISTEN_FDNAMES");
	unsetenv("NOTIFY_SOCKET");
	unsetenv("WATCHDOG_USEC");
	if ((log_debugging() || dup2(launch->log_fd, STDERR_FILENO) >= 0) &&
	    dup2(STDERR_FILENO, STDOUT_FILENO) >= 0 && dup2(listen_fd, LISTEN_FD) >= 0 &&
	    (geteuid() != 0 || give_up_root(launch) == 0) &&
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
	    getppid() == launch->parent)
		execv(launch->program, arguments);
	dprintf(STDERR_FILENO, "cannot start %s: %m\n", launch->program);
	_exit(EXIT_FAILURE);
}

void private_daemon_free(struct private_daemon *daemon)
{
	if (!daemon)
		return;
	/* It writes nothing, so it has nothing to finish. */
	if (daemon->pid > 0 && kill(daemon->pid, SIGKILL) == 0)
		while (waitpid(daemon->pid, NULL, 0) < 0 && errno == EINTR)
			continue;
	closep(&daemon->socket_path_fd);
	closep(&daemon->log_fd);
	free(daemon);
}

DEFINE_CLEANUP(struct private_daemon *, private_daemon_free)

static int check_file(const char *file, char *absolute, struct error *error)
{
	struct stat status;

	if (!realpath(file, absolute) || stat(absolute, &status) < 0 || access(absolute, R_OK) < 0)
		return error_set(error, -EIO, "cannot read %s: %m", file);
	if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
		return error_set(error, -EIO,
				 "%s is not a file; save one with 'profctl snapshot -o FILE'",
				 file);
	return 0;
}

static int start(const char *file, struct private_daemon **ret, struct error *error)
{
	__autoclose int listen_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct launch launch = { .listen_fd = listen_fd, .parent = getpid() };
	__cleanup(private_daemon_freep) struct private_daemon *daemon = malloc(sizeof(*daemon));
	int r;

	if (!daemon)
		return -ENOMEM;
	*daemon = (struct private_daemon){ .socket_path_fd = -1 };
	daemon->log_fd = launch.log_fd = memfd_create("profd-log", MFD_CLOEXEC);
	r = listen_fd < 0 || daemon->log_fd < 0 ? -errno : check_file(file, launch.file, error);
	if (r >= 0)
		r = find_program(launch.program, error);
	if (r >= 0)
		r = daemon->socket_path_fd = bind_socket(listen_fd, error);
	if (r < 0)
		return r;
	daemon->pid = fork();
	if (daemon->pid == 0)
		become_daemon(&launch);
	if (daemon->pid < 0)
		return error_set(error, -EIO, "cannot start %s: %m", launch.program);
	*ret = TAKE(daemon);
	return 0;
}

int private_daemon_connect_again(const struct private_daemon *daemon)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", daemon->socket_path_fd);
	return varlink_connect(path);
}

int private_daemon_connect(struct private_daemon **daemon, const char *file, struct error *error)
{
	int fd = *daemon ? private_daemon_connect_again(*daemon) : -ENOTCONN;

	if (fd >= 0)
		return fd;
	private_daemon_free(TAKE(*daemon));
	fd = start(file, daemon, error);
	if (fd < 0)
		return fd;
	fd = private_daemon_connect_again(*daemon);
	return fd >= 0 ? fd : private_daemon_explain_end(TAKE(*daemon), file, error);
}

/* It closes its socket a moment before it says why. */
static void await_end(struct private_daemon *daemon)
{
	for (int tries = 0; tries < 200 && daemon->pid > 0; tries++) {
		if (waitpid(daemon->pid, NULL, WNOHANG) != 0)
			daemon->pid = 0;
		else
			usleep(5000);
	}
}

int private_daemon_explain_end(struct private_daemon *daemon, const char *file, struct error *error)
{
	char log[4096] = "", *line;
	ssize_t length = 0;

	if (daemon) {
		await_end(daemon);
		length = pread(daemon->log_fd, log, sizeof(log) - 1, 0);
	}
	private_daemon_free(daemon);
	while (length > 0 && log[length - 1] == '\n')
		log[--length] = '\0';
	line = strrchr(log, '\n') ? strrchr(log, '\n') + 1 : log;
	if (skip_prefix(line, "profd: "))
		line += strlen("profd: ");
	if (*line)
		return error_set(error, -EIO, "%s", line);
	return error_set(error, -EIO, "profd ended while it read %s; the file may be damaged",
			 file);
}
