from fastml.data._reading import pack_bits
from fastml.runtime._limits import FastmlWarning
from fastml.tree._classifier import TreeClassifier
from fastml.tree._export import *
from fastml.tree._information import *
from fastml.tree._one_vs_rest import OneVsRestTreeClassifier
from fastml.linear._ridge import Ridge, solve_ridge
from fastml.linear._ridge_cv import RidgeCV
