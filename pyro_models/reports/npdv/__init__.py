"""The tables, figures and page of an NPDV fit."""
