#include "engines/spark_preview.h"
