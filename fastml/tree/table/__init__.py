"""The binned table: made once from any input, and shared by all trees and threads."""
