"""The Python API: arguments in, one workflow called, its result returned."""

from textmi.api.filtering import filter_pairs
from textmi.api.functions import compare, demo, gaussian, sanity, table, train
from textmi.api.models import Model, Pretrained, Run, load
from textmi.estimate.comparison import Comparison
from textmi.estimate.result import Estimate
from textmi.estimate.sanity import Sanity
from textmi.filtering.outcome import Filtered
from textmi.presentation.table import Table
from textmi.workflows.demo import Demo
from textmi.workflows.gaussian import Gaussians
from textmi.workflows.report import Report
from textmi.workflows.score import Scores, Shard
from textmi.workflows.translate import Translated
