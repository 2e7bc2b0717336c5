/*
 * vacuum_script.c
 *	  The PySpark that runs VACUUM.
 *
 * The code is fixed, and its parameters arrive as JSON in the dictionary "job".
 */
#include "postgres.h"

#include "delta/snapshot/retention.h"
#include "engines/vacuum_script.h"
#include "pg/json_writer.h"
#include "pg/quote.h"
#include "pg/text.h"
#include "table/spark.h"

static const char basics[] =
	"import time\n"
	"from concurrent.futures import ThreadPoolExecutor\n"
	"from py4j.protocol import Py4JJavaError\n"
	"from pyspark.errors import ParseException\n"
	"from pyspark.sql import functions as F\n"
	"table, prefix = job['table'], job['location'] + '/'\n"
	"\n"
	"def describe():\n"
	"  return spark.sql(f'DESCRIBE DETAIL {table}').first()\n"
	"\n"
	"def statement(how):\n"
	"  return f'VACUUM {table}{how}' + job['retain']\n"
	"\n"
	"def dry_run(how):\n"
	"  rows = spark.sql(statement(how) + ' DRY RUN').collect()\n"
	"  return [row.path.split(prefix, 1)[1] for row in rows]\n"
	"\n"
	"def with_inventory(rows, act):\n"
	"  rows.createOrReplaceTempView('pg_fabric_inventory')\n"
	"  try:\n"
	"    return act(' USING INVENTORY (SELECT * FROM pg_fabric_inventory)')\n"
	"  finally:\n"
	"    spark.catalog.dropTempView('pg_fabric_inventory')\n"
	"\n"
	"def inventory_of(files):\n"
	"  columns = 'path string, length long, isDir boolean, modificationTime long'\n"
	"  return spark.createDataFrame(files, columns)\n"
	"\n"
	"def in_storage(paths):\n"
	"  Path = spark._jvm.org.apache.hadoop.fs.Path\n"
	"  configuration = spark._jsparkSession.sessionState().newHadoopConf()\n"
	"  store = Path(prefix).getFileSystem(configuration)\n"
	"  def look(path):\n"
	"    try:\n"
	"      s = store.getFileStatus(Path(prefix + path))\n"
	"    except Py4JJavaError as error:\n"
	"      if 'FileNotFoundException' in error.java_exception.toString():\n"
	"        return None\n"
	"      raise\n"
	"    return prefix + path, s.getLen(), s.isDirectory(), s.getModificationTime()\n"
	"  with ThreadPoolExecutor(16) as pool:\n"
	"    return [found for found in pool.map(look, paths) if found]\n";

/*
 * Spark believes an inventory, and looks for a hidden name only at the start of a path.
 * So the inventory merely nominates files, and Spark gets what storage says of them.
 * It insists on nullable columns, which when() makes.
 */
static const char inventories[] =
	"def nominated():\n"
	"  rows = spark.read.format('delta').load(job['inventory'])\n"
	"  path, modified = F.col('path'), F.col('modificationTime')\n"
	"  if rows.select(modified).dtypes[0][1] == 'timestamp':\n"
	"    modified = F.unix_millis(modified)\n"
	"  is_absolute = path.rlike('^/|:/')\n"
	"  path = F.when(is_absolute, path).otherwise(F.concat(F.lit(prefix), path))\n"
	"  wanted = path.startswith(prefix)\n"
	"  wanted &= ~F.col('isDir').cast('boolean').eqNullSafe(True)\n"
	"  if 'path_like' in job:\n"
	"    relative = F.substring(path, len(prefix) + 1, 1 << 20)\n"
	"    wanted &= path.like(job['path_like']) | relative.like(job['path_like'])\n"
	"  modified = F.coalesce(modified.cast('long'), F.lit(1 << 62))\n"
	"  columns = dict(path=path, length=F.lit(0).cast('long'), isDir=F.lit(False),\n"
	"                 modificationTime=modified)\n"
	"  return rows.where(wanted).select(\n"
	"    *(F.when(wanted, column).alias(name) for name, column in columns.items()))\n"
	"\n"
	"def confirmed():\n"
	"  detail = describe()\n"
	"  shown = ('_delta_index', '_change_data',\n"
	"           *(column + '=' for column in detail.partitionColumns))\n"
	"  formats = detail.properties.get('delta.universalFormat.enabledFormats', '')\n"
	"  hides_metadata = 'iceberg' in formats or spark.version.startswith('3.')\n"
	"  def hidden(name):\n"
	"    return (name.startswith(('.', '_')) and not name.startswith(shown)\n"
	"            or name == 'metadata' and hides_metadata)\n"
	"  paths = [path for path in with_inventory(nominated(), dry_run)\n"
	"           if not any(map(hidden, path.split('/')))]\n"
	"  return inventory_of([found for found in in_storage(paths) if not found[2]])\n";

static const char modes[] =
	"def in_its_mode(act):\n"
	"  if 'inventory' in job:\n"
	"    return with_inventory(confirmed(), act), None\n"
	"  fallback = None\n"
	"  if job['lite']:\n"
	"    try:\n"
	"      return act(' LITE'), None\n"
	"    except ParseException:\n"
	"      fallback = '" PGF_NO_LITE "'\n"
	"    except Exception as error:\n"
	"      if 'DELTA_CANNOT_VACUUM_LITE' not in str(error):\n"
	"        raise\n"
	"      fallback = '" PGF_LITE_TOO_LATE "'\n"
	"  return act(''), fallback\n"
	"\n"
	"def run(act):\n"
	"  with settings(spark, {'spark.databricks.delta.' + name: on for name, on in [\n"
	"      ('retentionDurationCheck.enabled', not job['shortened']),\n"
	"      ('vacuum.retentionWindowIgnore.enabled', False),\n"
	"      ('vacuum.lite.enabled', False)]}):\n"
	"    return in_its_mode(act)\n";

/*
 * The guard is the last thing before Spark fixes its cutoff.  vacuum_timing.c explains
 * the unsafe periods.  Spark protects the files of an inventory like any others.
 */
static const char deletion[] =
	"def now():\n"
	"  return time.time() * 1000\n"
	"\n"
	"def guard(moment):\n"
	"  detail = describe()\n"
	"  latest = f'DESCRIBE HISTORY {table} LIMIT 1'\n"
	"  if detail.id != job.get('table_id'):\n"
	"    problem = 'the table was replaced'\n"
	"  elif detail.properties.get('" PGF_FILE_RETENTION_KEY "') != job.get('keeps'):\n"
	"    problem = 'the retention changed'\n"
	"  elif job['pinned'] and spark.sql(latest).first().version != job['version']:\n"
	"    problem = 'the table, which is held, got a new version'\n"
	"  elif max(now(), moment) > job['deadline_ms']:\n"
	"    problem = 'the deadline passed'\n"
	"  elif moment > now() + job['longest_wait_ms']:\n"
	"    problem = 'Spark started too long'\n"
	"  else:\n"
	"    return\n"
	"  raise RuntimeError(\n"
	"    problem + ' after the check, so nothing was deleted. Vacuum again.')\n"
	"\n"
	"def delete_at_once(how):\n"
	"  guard(now())\n"
	"  spark.sql(statement(how)).collect()\n"
	"\n"
	"def delete(how):\n"
	"  unsafe_periods = job['lite_unsafe_periods' if how == ' LITE' else "
	"'unsafe_periods']\n"
	"  def needed_until(moment):\n"
	"    return max([0] + [until for since, until in unsafe_periods if since <= "
	"moment])\n"
	"  if needed_until(now() + job['allowance_ms']) < now():\n"
	"    return delete_at_once(how)\n"
	"  due = [(prefix + path, 0, False, 0) for path in dry_run(how)]\n"
	"  safe_from = needed_until(now()) + 1\n"
	"  guard(safe_from)\n"
	"  time.sleep(max(safe_from - now(), 0) / 1000)\n"
	"  with_inventory(inventory_of(due), delete_at_once)\n"
	"\n"
	"result = {'fallback': run(delete)[1]}\n";

/* DRY RUN names folders too.  Only a path that might be one is worth a request. */
static const char listing[] =
	"paths, fallback = run(dry_run)\n"
	"doubtful = [path for path in paths if not path.endswith(('.parquet', '.bin'))\n"
	"            or '=' in path.rpartition('/')[2]]\n"
	"folders = {found[0] for found in in_storage(doubtful) if found[2]}\n"
	"folders |= {prefix + path.rpartition('/')[0] for path in "
	"paths}\n" PGF_DRY_RUN_VARIABLE
	" = [path for path in paths if prefix + path not in folders]\n"
	"result = {'fallback': fallback, 'count': len(" PGF_DRY_RUN_VARIABLE ")}\n";

/* "job" has what the ending needs, and gets the rest. */
static char *
script(const PgfVacuum *vacuum, PgfJsonWriter *job, const char *ending)
{
	const PgfVacuumOptions *options = &vacuum->options;

	pgf_write_text(job, "table", pgf_spark_table(vacuum->table));
	pgf_write_text(job, "location", pgf_spark_location(vacuum->table));
	pgf_write_text(job, "retain",
				   options->has_retain ? psprintf(" RETAIN " INT64_FORMAT " HOURS",
												  options->retain_hours)
									   : "");
	pgf_write_bool(job, "shortened", vacuum->retention_ms < vacuum->table_retention_ms);
	pgf_write_bool(job, "lite", options->lite);
	pgf_write_text(job, "inventory", options->inventory);
	pgf_write_text(job, "path_like", options->path_like);
	return psprintf("job = json.loads(%s)\n%s\n%s\n%s\n%s",
					pgf_json_literal(pgf_written_object(job)), basics,
					options->inventory ? inventories : "", modes, ending);
}

char *
pgf_vacuum_script(const PgfVacuum *vacuum)
{
	const PgfDeltaMetadata *metadata = &vacuum->log->snapshot->metadata;
	const PgfVacuumSurvey *survey = vacuum->survey;
	PgfJsonWriter job = {0};

	pgf_write_text(&job, "table_id", pgf_from_utf8(metadata->id));
	pgf_write_text(&job, "keeps",
				   pgf_from_utf8(pgf_delta_property(metadata, PGF_FILE_RETENTION_KEY)));
	pgf_write_count(&job, "version", vacuum->log->snapshot->version);

	/* With so short a retention, even what a new commit removes could go at once. */
	pgf_write_bool(&job, "pinned",
				   vacuum->is_held &&
					   survey->plan.last_cutoff_ms >= survey->plan.now_ms);
	pgf_write_count(&job, "deadline_ms", vacuum->job->deadline_ms);
	pgf_write_count(&job, "allowance_ms", PGF_START_ALLOWANCE_MS);
	pgf_write_count(&job, "longest_wait_ms", PGF_LONGEST_WAIT_MS);
	pgf_write_json(&job, "unsafe_periods", pgf_unsafe_periods_json(survey, false));
	pgf_write_json(&job, "lite_unsafe_periods", pgf_unsafe_periods_json(survey, true));
	return script(vacuum, &job, deletion);
}

char *
pgf_dry_run_script(const PgfVacuum *vacuum)
{
	return script(vacuum, &(PgfJsonWriter){0}, listing);
}
