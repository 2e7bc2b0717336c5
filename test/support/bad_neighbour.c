/*
 * bad_neighbour.c
 *	  A library to preload into a server: a resolver that hangs, and clashing symbols.
 *
 * A real resolver reads the environment and the locale, so the process aborts if either
 * is changed during a lookup.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <locale.h>
#include <netdb.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <unistd.h>

extern void *json_object_get(const void *object, const char *key);
extern void *dbopen(const char *file, int flags, int mode, int type, const void *info);

#define OF_LIBC(function) ((__typeof__(function) *) dlsym(RTLD_NEXT, #function))

static atomic_int lookups;
static char **_Atomic environment_of_lookups;

/*
 * For a name, waits while the file RESOLVER_GATE is locked, and then fails.  It asks
 * nobody.  On a backend's own thread nothing could cancel that, so there it aborts.
 */
int
getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
			struct addrinfo **pai)
{
	const char *path = getenv("RESOLVER_GATE");
	struct addrinfo numeric = req ? *req : (struct addrinfo){0};
	int result;
	int gate;

	numeric.ai_flags |= AI_NUMERICHOST;
	result = OF_LIBC(getaddrinfo)(name, service, &numeric, pai);
	if (result == 0 || (req != NULL && (req->ai_flags & AI_NUMERICHOST)))
		return result;

	environment_of_lookups = environ;
	lookups++;
	prctl(PR_SET_NAME, "lookup");
	if (gettid() == getpid() || path == NULL ||
		(gate = open(path, O_RDONLY | O_CLOEXEC)) < 0 || flock(gate, LOCK_SH) != 0)
		abort();
	close(gate);
	lookups--;
	return EAI_NONAME;
}

/* FreeTDS calls this in the middle of its login, so it sees a change that is undone. */
int
socket(int domain, int type, int protocol)
{
	if (lookups > 0 && environ != environment_of_lookups)
		abort();
	return OF_LIBC(socket)(domain, type, protocol);
}

int
setenv(const char *name, const char *value, int replace)
{
	if (lookups > 0)
		abort();
	return OF_LIBC(setenv)(name, value, replace);
}

int
unsetenv(const char *name)
{
	if (lookups > 0)
		abort();
	return OF_LIBC(unsetenv)(name);
}

char *
setlocale(int category, const char *locale)
{
	if (lookups > 0 && locale != NULL)
		abort();
	return OF_LIBC(setlocale)(category, locale);
}

/* Jansson's, which is not json-c's. */
void *
json_object_get(const void *object, const char *key)
{
	abort();
}

/* Berkeley DB's, which is not FreeTDS's. */
void *
dbopen(const char *file, int flags, int mode, int type, const void *info)
{
	abort();
}
