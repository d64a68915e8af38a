columns: {participant: <first column>}
# Each row belongs to one form, and has missing values in the other forms' columns.
other_forms: true
