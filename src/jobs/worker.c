/*
 * worker.c
 *	  Starting and waking the background workers, and the loop that both run.
 *
 * Preloading is optional, so there is no shared memory of our own.  An advisory lock
 * keeps each worker unique in its database, and a signal wakes it: a set latch alone
 * could be consumed by a network wait.
 */
#include "postgres.h"

#include <signal.h>
#include <unistd.h>

#include "access/xact.h"
#include "access/xlog.h"
#include "common/relpath.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "jobs/worker.h"
#include "pg/store.h"
#include "pg/wait.h"

#define RESTART_S 5
#define RETRY_MS 1000
#define HEARTBEAT_MS 60000

/* How soon a worker notices what nobody woke it for, such as COMMIT PREPARED. */
#define LONGEST_SLEEP_MS 10000

/* pg_advisory_lock() uses 1 and 2 in this field, so users cannot take our locks. */
#define ADVISORY_LOCK_CLASS 0xFAB

PGDLLEXPORT void pgf_worker_main(Datum argument);

static const struct
{
	const char *name;
	const char *type;
	int64 (*turn)(void);
} workers[] = {[PGF_SWEEPER] = {"sweeper", "pg_fabric sweeper", pgf_sweeper_turn},
			   [PGF_RUNNER] = {"runner", "pg_fabric runner", pgf_runner_turn}};

/* Travels in bgw_extra. */
typedef struct Assignment
{
	Oid database_oid; /* invalid for a worker of fabric.databases */
	char database[BGW_EXTRALEN - sizeof(Oid)]; /* its folder, or else its name */
} Assignment;

static int wake_at_commit; /* a bit for each PgfWorker */
static volatile sig_atomic_t woken;

static BackgroundWorker
describe_worker(PgfWorker kind, Oid database_oid, const char *database)
{
	BackgroundWorker worker = {.bgw_flags = BGWORKER_SHMEM_ACCESS |
											BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = RESTART_S,
							   .bgw_library_name = "pg_fabric",
							   .bgw_function_name = "pgf_worker_main",
							   .bgw_main_arg = Int32GetDatum(kind)};
	Assignment assignment = {.database_oid = database_oid};

	strlcpy(worker.bgw_name, workers[kind].type, BGW_MAXLEN);
	strlcpy(worker.bgw_type, workers[kind].type, BGW_MAXLEN);
	strlcpy(assignment.database, database, sizeof(assignment.database));
	memcpy(worker.bgw_extra, &assignment, sizeof(assignment));
	return worker;
}

void
pgf_register_workers(const char *databases)
{
	List *names;
	ListCell *cell;

	if (!SplitGUCList(pstrdup(databases), ',', &names))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid list syntax in parameter \"fabric.databases\""),
			errhint("Separate the names with commas, and put one that holds a space "
					"or a comma in double quotes."));

	foreach (cell, names)
	{
		for (size_t kind = 0; kind < lengthof(workers); kind++)
		{
			BackgroundWorker worker = describe_worker(kind, InvalidOid, lfirst(cell));

			RegisterBackgroundWorker(&worker);
		}
	}
}

/*
 * Sends the signal, which may be 0, to this database's worker, and to any twin that has
 * yet to find its post taken.  Returns the process id of one of them, or 0.
 */
static int
signal_worker(PgfWorker kind, int signal)
{
	int found = 0;

	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
	{
		const volatile PGPROC *process = &ProcGlobal->allProcs[i];
		int pid = process->pid;
		const char *type = pid != 0 && process->databaseId == MyDatabaseId
							   ? GetBackgroundWorkerTypeByPid(pid)
							   : NULL;

		if (type != NULL && strcmp(type, workers[kind].type) == 0 &&
			kill(pid, signal) == 0)
			found = pid;
	}
	return found;
}

int
pgf_worker_pid(const char *name)
{
	for (size_t kind = 0; kind < lengthof(workers); kind++)
		if (strcmp(workers[kind].name, name) == 0)
			return signal_worker(kind, 0);
	return 0;
}

static void
start_worker(PgfWorker kind)
{
	static BackgroundWorkerHandle *requested[lengthof(workers)];
	static int64 warn_at[lengthof(workers)];
	BackgroundWorker worker = describe_worker(kind, MyDatabaseId, DatabasePath);
	MemoryContext caller;
	pid_t pid;

	/* One that we asked for may not have connected yet. */
	if (requested[kind] != NULL)
	{
		if (GetBackgroundWorkerPid(requested[kind], &pid) != BGWH_STOPPED)
			return;
		pfree(requested[kind]);
		requested[kind] = NULL;
	}

	caller = MemoryContextSwitchTo(TopMemoryContext);
	RegisterDynamicBackgroundWorker(&worker, &requested[kind]);
	MemoryContextSwitchTo(caller);

	/* wait() comes here ten times a second. */
	if (requested[kind] == NULL && pgf_clock_ms() >= warn_at[kind])
	{
		warn_at[kind] = pgf_clock_ms() + LONGEST_SLEEP_MS;
		ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("could not start the %s: no worker slot is free",
					   workers[kind].type),
				errdetail("Jobs and policies wait until it runs."),
				errhint("Raise max_worker_processes."));
	}
}

/* The runner comes first, in case there is only one slot. */
static void
rouse_workers(int to_wake)
{
	for (int kind = PGF_RUNNER; kind >= PGF_SWEEPER; kind--)
		if (signal_worker(kind, (to_wake & (1 << kind)) ? SIGUSR2 : 0) == 0)
			start_worker(kind);
}

void
pgf_start_workers(void)
{
	if (!RecoveryInProgress())
		rouse_workers(0);
}

static void
at_transaction_end(XactEvent event, void *unused)
{
	if (event == XACT_EVENT_COMMIT && wake_at_commit != 0)
		rouse_workers(wake_at_commit);
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT ||
		event == XACT_EVENT_PREPARE)
		wake_at_commit = 0;
}

void
pgf_wake_at_commit(PgfWorker worker)
{
	static bool registered;

	pgf_store("INSERT INTO fabric_private.activation"
			  " SELECT oid FROM fabric_private.this_database"
			  " WHERE NOT EXISTS (TABLE fabric_private.activation)");
	if (!registered)
		RegisterXactCallback(at_transaction_end, NULL);
	registered = true;
	wake_at_commit |= 1 << worker;
}

ErrorData *
pgf_worker_try(void (*step)(void *), void *argument)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		step(argument);
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		AbortOutOfAnyTransaction();
		MemoryContextSwitchTo(context);
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	return error;
}

void
pgf_worker_log(ErrorData *error)
{
	if (error == NULL)
		return;
	error->elevel = LOG;
	ThrowErrorData(error);
}

static void
handle_wake(SIGNAL_ARGS)
{
	int saved_errno = errno;

	woken = true;
	SetLatch(MyLatch);
	errno = saved_errno;
}

static void
override_setting(const char *name, const char *value)
{
	SetConfigOption(name, value, PGC_SUSET, PGC_S_OVERRIDE);
}

/* Returns false if there is no database to serve, or another worker serves it. */
static bool
take_post(PgfWorker kind, const Assignment *assignment)
{
	LOCKTAG tag;
	bool began;
	bool taken;

	if (!OidIsValid(assignment->database_oid))
		BackgroundWorkerInitializeConnection(assignment->database, NULL, 0);
	else if (access(assignment->database, F_OK) == 0)
		BackgroundWorkerInitializeConnectionByOid(assignment->database_oid, InvalidOid,
												  0);
	else
		return false; /* it was dropped, and failing would restart us for ever */

	began = pgf_transaction_begin();
	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, kind, ADVISORY_LOCK_CLASS);
	taken = LockAcquire(&tag, ExclusiveLock, true, true) != LOCKACQUIRE_NOT_AVAIL;

	/* This loads the conversions to and from UTF-8, for use between transactions. */
	override_setting("client_encoding", "UTF8");
	override_setting("default_transaction_isolation", "read committed");
	override_setting("default_transaction_read_only", "off");

	/* No open transaction may hold up all jobs, and in a deadlock we give way first. */
	override_setting("lock_timeout",
					 psprintf("%d", Min(DeadlockTimeout, 1000) / 2 + 1));

	/* An intent that a crash could erase would let a command be sent twice. */
	if (synchronous_commit == SYNCHRONOUS_COMMIT_OFF)
		override_setting("synchronous_commit", "local");
	pgf_transaction_end(began);
	return taken;
}

static void
sleep_until_woken(int64 milliseconds)
{
	if (milliseconds < 0 || milliseconds > LONGEST_SLEEP_MS)
		milliseconds = LONGEST_SLEEP_MS;
	pgstat_report_stat(milliseconds >= RETRY_MS);
	pgstat_report_activity(STATE_IDLE, NULL);

	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
	if (!woken && !ConfigReloadPending)
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 milliseconds, PG_WAIT_EXTENSION);
	CHECK_FOR_INTERRUPTS();
}

static void
beat(PgfWorker kind)
{
	static int64 beat_at;

	if (pgf_clock_ms() < beat_at)
		return;
	pgf_store("INSERT INTO fabric_private.heartbeat VALUES ($1, $2::timestamptz, now())"
			  " ON CONFLICT (worker) DO UPDATE"
			  " SET started_at = excluded.started_at, seen_at = excluded.seen_at",
			  workers[kind].name, pgf_time_argument(MyStartTimestamp));
	beat_at = pgf_clock_ms() + HEARTBEAT_MS;
}

static void
take_turn(void *assignment)
{
	PgfWorker kind = DatumGetInt32(MyBgworkerEntry->bgw_main_arg);
	int64 wait_ms = -1;

	woken = false;
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
	pgstat_report_activity(STATE_RUNNING, workers[kind].type);
	if (pgf_store_is_ready())
	{
		beat(kind);
		if (pgf_store("TABLE fabric_private.activation") != NIL)
			wait_ms = workers[kind].turn();
	}
	else if (OidIsValid(((const Assignment *) assignment)->database_oid))
		proc_exit(0); /* the extension was dropped, and a call can start us again */
	sleep_until_woken(wait_ms);
}

void
pgf_worker_main(Datum argument)
{
	PgfWorker kind = DatumGetInt32(argument);
	Assignment assignment;
	MemoryContext turn_context = AllocSetContextCreate(
		TopMemoryContext, "pg_fabric turn", ALLOCSET_DEFAULT_SIZES);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	pqsignal(SIGUSR2, handle_wake);
	BackgroundWorkerUnblockSignals();

	memcpy(&assignment, MyBgworkerEntry->bgw_extra, sizeof(assignment));
	if (!take_post(kind, &assignment))
		proc_exit(0);

	for (;;)
	{
		ErrorData *error;

		MemoryContextSwitchTo(turn_context);
		if ((error = pgf_worker_try(take_turn, &assignment)) != NULL)
		{
			pgf_worker_log(error);
			pgf_sleep(RETRY_MS);
		}
		MemoryContextReset(turn_context);
	}
}
