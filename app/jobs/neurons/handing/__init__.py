"""Handing the accepted neurons of a result on to other programs."""
